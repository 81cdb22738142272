//! The status of a Work whose member does all that is asked of it.

use flotilla_api::{
    DryRunResult, Health, ManifestIdentifier, ManifestStatus, Reason, Work, WorkStatus, conditions,
    digest_of_json,
};
use jiff::Timestamp;

use crate::copies::{Place, places_of};
use crate::journal::Blocked;

pub(super) fn assumed(
    work: &Work,
    blocked: Option<Blocked>,
    is_in_sync: bool,
    now: Timestamp,
) -> WorkStatus {
    let mut status = work.status.clone().unwrap_or_default();
    let (reason, message) = blocked.map_or((Reason::AppliedSuccessful, "applied"), Blocked::cause);
    let generation = work.metadata.generation;
    let is_applied = blocked.is_none();
    let mut writer = conditions::Writer::new(&mut status.conditions, generation, now);
    writer.set(conditions::APPLIED, is_applied, reason, message);
    let report = status.flotilla.get_or_insert_default();
    report.observed_generation = generation.unwrap_or_default();
    let successor = work.origin().and_then(|origin| origin.successor.as_ref());
    if let Some(manifest) = successor.map(digest_of_json)
        && report
            .trial
            .as_ref()
            .is_none_or(|it| it.manifest != manifest)
    {
        report.trial = Some(DryRunResult {
            manifest,
            refusal: None,
        });
    }
    let share = work.origin().and_then(|origin| origin.share);
    let replicas = share.map_or(0, |share| share.replicas);
    if !is_applied {
        report.proven_replicas = report.proven_replicas.map(|proven| proven.min(replicas));
        return status;
    }
    (report.proven_replicas, report.surplus_replicas) = (Some(replicas), None);
    if report.copy_uid.is_empty() {
        report.copy_uid = "assumed".into();
    }
    if let Some(origin) = work.origin() {
        report.template_uid = origin.template.uid.clone();
        report.revision = Some(origin.template.revision.clone());
    }
    let earlier = std::mem::take(&mut status.manifest_statuses);
    for (ordinal, Place { object, .. }) in (0..).zip(places_of(work)) {
        let earlier = earlier.iter().find(|it| it.identifier.ordinal == ordinal);
        // A Job that has finished stays finished.
        let still_holds = is_in_sync || object.is("batch", "Job");
        let identifier = ManifestIdentifier {
            ordinal,
            group: object.group,
            kind: object.kind,
            namespace: object.namespace,
            name: object.name,
            ..ManifestIdentifier::default()
        };
        status.manifest_statuses.push(ManifestStatus {
            identifier: earlier.map_or(identifier, |it| it.identifier.clone()),
            status: earlier
                .filter(|_| still_holds)
                .and_then(|it| it.status.clone()),
            health: Health::Healthy,
        });
    }
    status
}
