//! An explanation while its findings are being gathered.

use std::cmp::Reverse;

use flotilla_api::conditions::DELETIONS_HELD;
use flotilla_runtime::{FIELD_MANAGER, Target};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::observed::{Reader, edited_at, written_at};
use crate::{Explanation, Finding, Subject, Verdict, liveness, remedy};

/// For how long something that shows no fault may be under way before it counts as stalled.
pub(crate) const UNDER_WAY: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct Draft {
    pub(crate) told: Explanation,
    /// The first step that a controller owes.
    pub(crate) owed: Option<String>,
    /// The latest change that the controllers have to answer.
    pub(crate) changed_at: Option<Timestamp>,
    /// The latest write that the hub's controllers are known to have made.
    pub(crate) answered_at: Option<Timestamp>,
}

impl Draft {
    pub(crate) fn new(subject: &Target, now: Timestamp) -> Self {
        let told = Explanation {
            subject: Subject {
                api_version: subject.kind.api_version().to_owned(),
                kind: subject.kind.name().to_owned(),
                namespace: subject.namespace.clone(),
                name: subject.name.clone(),
            },
            verdict: Verdict::Healthy,
            findings: Vec::new(),
            policies: Vec::new(),
            placement: None,
            dependencies: Vec::new(),
            copies: Vec::new(),
            templates: Vec::new(),
            facts: Vec::new(),
            notes: Vec::new(),
            observed_at: now,
        };
        Self {
            told,
            owed: None,
            changed_at: None,
            answered_at: None,
        }
    }

    /// Takes the times from an object on the subject's way to its members.
    pub(crate) fn date(&mut self, meta: &ObjectMeta) {
        let is_ours = |manager: Option<&str>| manager == Some(FIELD_MANAGER);
        let answered_at = written_at(meta, |entry| is_ours(entry.manager.as_deref()));
        self.changed_at = self.changed_at.max(edited_at(meta));
        self.answered_at = self.answered_at.max(answered_at);
    }

    /// The time since the latest change, or since `also` if that is later.
    pub(crate) fn age(&self, also: Option<Timestamp>) -> SignedDuration {
        let since = self.changed_at.max(also);
        since.map_or(SignedDuration::ZERO, |it| {
            self.told.observed_at.duration_since(it)
        })
    }

    /// `Progressing` until `patience` has passed, and `Stalled` from then on.
    pub(crate) fn after(&self, patience: SignedDuration, also: Option<Timestamp>) -> Verdict {
        if patience.is_zero() || self.age(also) >= patience {
            Verdict::Stalled
        } else {
            Verdict::Progressing
        }
    }

    pub(crate) fn find(&mut self, verdict: Verdict, reason: &str, message: &str) -> &mut Finding {
        self.add(verdict, reason, None, message)
    }

    /// The same cause in several clusters makes one finding.
    pub(crate) fn find_in(&mut self, cluster: &str, verdict: Verdict, reason: &str, message: &str) {
        self.add(verdict, reason, Some(cluster), message);
    }

    pub(crate) fn add(
        &mut self,
        verdict: Verdict,
        reason: &str,
        cluster: Option<&str>,
        message: &str,
    ) -> &mut Finding {
        let findings = &mut self.told.findings;
        let is_same = |it: &Finding| it.reason == reason && it.message == message;
        let at = findings.iter().position(is_same).unwrap_or_else(|| {
            findings.push(Finding {
                verdict,
                reason: reason.to_owned(),
                clusters: Vec::new(),
                message: message.to_owned(),
                next_step: remedy::next_step(verdict, reason, cluster),
            });
            findings.len() - 1
        });
        let finding = &mut findings[at];
        if verdict > finding.verdict {
            finding.verdict = verdict;
            finding.next_step = remedy::next_step(verdict, reason, cluster);
        }
        finding.clusters.extend(cluster.map(str::to_owned));
        finding
    }

    pub(crate) fn owe(&mut self, step: impl Into<String>) {
        self.owed.get_or_insert(step.into());
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.told.notes.push(note.into());
    }

    pub(crate) fn is_stalled(&self) -> bool {
        let mut findings = self.told.findings.iter();
        findings.any(|it| it.verdict == Verdict::Stalled)
    }

    /// Puts the findings in order. What is merely under way is no news beside a stall.
    pub(crate) fn conclude(&mut self) {
        let is_stalled = self.is_stalled();
        let findings = &mut self.told.findings;
        findings.retain(|it| !is_stalled || it.verdict != Verdict::Progressing);
        if findings.iter().any(|it| it.reason == DELETIONS_HELD) {
            for waiting in (findings.iter_mut()).filter(|it| it.verdict == Verdict::Progressing) {
                "It goes on once the hold has ended.".clone_into(&mut waiting.next_step);
            }
        }
        // A lost claim explains whatever the wrong policy then fails to do.
        findings.sort_by_key(|it| {
            let is_root = liveness::is_about_controllers(it) || it.reason == remedy::CLAIM_LOST;
            (!is_root, Reverse(it.verdict))
        });
        let worst = findings.iter().map(|it| it.verdict).max();
        self.told.verdict = worst.unwrap_or(Verdict::Healthy);
    }

    pub(crate) fn finish(mut self, reader: &Reader<'_>) -> Explanation {
        liveness::judge(&mut self, reader);
        self.conclude();
        let hidden = reader.hidden();
        if !hidden.is_empty() {
            self.note(format!(
                "You may not read {}, so what only they would show is left out.",
                hidden.join(", ")
            ));
        }
        self.told
    }
}
