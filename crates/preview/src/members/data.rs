//! What a member answers when the gate asks which data depends on a copy.

use flotilla_api::Work;
use flotilla_interpreter::{expected_data, may_hold_data};
use flotilla_runtime::Target;
use serde_json::json;

use super::{Members, member, places_of};
use crate::Source;
use crate::server::Servers;

impl Members {
    /// The real member's word where it can be had, and else what the manifest suggests.
    pub(super) fn answer_about_data(
        &mut self,
        at: &Target,
        work: &Work,
        hub: &mut Servers,
        source: &dyn Source,
    ) {
        let Some(mark) = work.mark().filter(|mark| work.answer_to(mark).is_none()) else {
            return;
        };
        let (Some(question), Some(manifest)) =
            (&mark.question, work.spec.workload.manifests.first())
        else {
            return;
        };
        if !member(work, hub).is_some_and(|cluster| cluster.is_ready()) {
            return;
        }
        let found = may_hold_data(work).then(|| source.data_of(work, mark.replicas));
        if found == Some(None) && mark.reason.is_indirect() && !question.keeps_data {
            self.journal.unasked.extend(places_of(work));
        }
        let mut report =
            (found.flatten()).unwrap_or_else(|| expected_data(manifest, mark.replicas));
        report.question.clone_from(&question.id);
        if question.keeps_data {
            report.lost = Default::default();
        }
        hub.edit(at, |work| {
            work["status"]["flotilla"]["data"] = json!(report)
        });
    }
}
