//! When an unhealthy copy is looked into, and when what was found replaces what its Work says.

use flotilla_api::conditions::{self, HEALTHY};
use flotilla_api::{Condition, Reason, Uid, Work};
use flotilla_runtime::{Object, Site, Unknown, View};
use jiff::{SignedDuration, Timestamp};

use super::cause::Diagnosis;
use super::search::{Depth, diagnose};
use super::status::is_untouched;

/// The time before the first look, and the least between two. Most copies are healthy by then.
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
/// While the copy does not change the pause doubles up to this, as the kubelet's back-off does.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);

/// The looks at one copy while it stays unhealthy. A new generation of its Work starts afresh.
#[derive(PartialEq)]
pub(crate) struct DiagnosisSchedule {
    subject: (Option<i64>, Uid),
    since: Timestamp,
    looked_at: Timestamp,
    /// The copy's resource version at that moment.
    version: String,
    pause: SignedDuration,
    /// The reason and message that the Work is to carry.
    told: Option<(Reason, String)>,
    /// The last look found another cause, or none.
    is_doubted: bool,
}

impl DiagnosisSchedule {
    /// Keeps the condition `Healthy` on a Work for as long as a cause is known for its `unhealthy`
    /// copy, and returns when to look again.
    pub(crate) fn report(
        ongoing: &mut Option<Self>,
        work: &Work,
        unhealthy: Option<&Object>,
        view: View<'_>,
        list: &mut Vec<Condition>,
    ) -> Result<Option<Timestamp>, Unknown> {
        let Some((copy, cluster)) = unhealthy.zip(work.cluster()) else {
            *ongoing = None;
            conditions::remove(list, HEALTHY);
            return Ok(None);
        };
        let (generation, now) = (work.metadata.generation, view.now());
        ongoing.take_if(|it| it.subject != (generation, copy.uid().clone()));
        let this = ongoing.get_or_insert_with(|| Self::begin(work, copy, now));
        if view.is_in_a_burst() && is_untouched(copy) {
            // Its member's controllers have a queue too, and that is all that a look would find.
            (this.looked_at, this.pause) = (now, LONGEST_PAUSE);
        } else if this.due(copy) <= now {
            let is_young = now.duration_since(this.since) < Reason::WarningEvent.grace();
            let depth = match this.told {
                None if is_young => Depth::Quick,
                _ => Depth::Thorough,
            };
            let site = Site::member(cluster);
            match diagnose(copy, &site, depth, now, &|read| view.answer(read)) {
                Ok(found) => this.conclude(found, now),
                Err(Unknown::Failed(_)) => {}
                Err(Unknown::Pending) => return Err(Unknown::Pending),
            }
            this.looked_at = now;
            this.pause = match is_untouched(copy) && !is_young {
                true => LONGEST_PAUSE,
                false => (this.pause * 2).min(LONGEST_PAUSE),
            };
            copy.resource_version().clone_into(&mut this.version);
        }
        let mut writer = conditions::Writer::new(list, generation, now);
        writer.set_or_remove(HEALTHY, false, this.told.clone());
        Ok(Some(this.due(copy)))
    }

    /// Takes over what the Work says, so that a restart writes nothing.
    fn begin(work: &Work, copy: &Object, now: Timestamp) -> Self {
        let generation = work.metadata.generation;
        let is_same_copy = work.report().is_some_and(|it| it.copy_uid == *copy.uid());
        let told = conditions::find(work.conditions(), HEALTHY)
            .filter(|told| is_same_copy && told.observed_generation == generation);
        Self {
            subject: (generation, copy.uid().clone()),
            since: now,
            looked_at: now,
            version: copy.resource_version().to_owned(),
            // Until then, nothing could be found without a change to the copy.
            pause: match is_untouched(copy) {
                true => Reason::WarningEvent.grace(),
                false => SHORTEST_PAUSE,
            },
            told: told.map(|told| (Reason::of(told), told.message.clone())),
            is_doubted: false,
        }
    }

    fn due(&self, copy: &Object) -> Timestamp {
        let is_eager = self.is_doubted || self.version != copy.resource_version();
        self.looked_at + if is_eager { SHORTEST_PAUSE } else { self.pause }
    }

    /// A cause is replaced only after two looks in a row, since pods pass through states that hide it.
    fn conclude(&mut self, found: Option<Diagnosis>, now: Timestamp) {
        if let Some((reason, message)) = &self.told {
            let is_confirmed = found.iter().any(|it| it.is_described_by(reason, message));
            self.is_doubted = !is_confirmed && !self.is_doubted;
            if is_confirmed || self.is_doubted {
                return;
            }
        }
        let lasting = found.filter(|it| now.duration_since(self.since) >= it.reason.grace());
        self.told = lasting.map(|it| (it.reason.clone(), it.message()));
    }
}
