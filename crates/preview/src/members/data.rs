//! What a member answers when the gate asks which data depends on a copy.

use flotilla_api::{DataReport, Work};
use flotilla_interpreter::{expected_data, may_hold_data};

use crate::Source;
use crate::copies::places_of;
use crate::journal::Journal;

/// The real member's word where it can be had, and else what the manifest suggests. `None` if no
/// question is open.
pub(super) fn answer(
    work: &Work,
    source: &dyn Source,
    journal: &mut Journal,
) -> Option<DataReport> {
    let mark = work.mark().filter(|mark| work.answer_to(mark).is_none())?;
    let (question, manifest) = (mark.question.as_ref()?, work.manifest()?);
    let found = may_hold_data(work).then(|| source.data_of(work, mark.replicas));
    if found == Some(None) && mark.reason.is_indirect() && !question.keeps_data {
        journal.unasked.extend(places_of(work));
    }
    let mut report = (found.flatten()).unwrap_or_else(|| expected_data(manifest, mark.replicas));
    report.question.clone_from(&question.id);
    if question.keeps_data {
        report.lost = Default::default();
    }
    Some(report)
}
