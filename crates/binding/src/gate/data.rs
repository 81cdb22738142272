//! The gate's rule on data: what the member is asked, and what its answer holds back.

use flotilla_api::{Brake, Disposal, Hold, Question, Removal, Work};
use flotilla_interpreter::{holds_data, may_hold_data};

use crate::decide::removal::RemovalRequest;
use crate::decide::wait::Wait;

/// How a removal stands with the data that depends on its copy.
pub(super) struct DataCheck {
    /// Going ahead costs data, or may.
    pub(super) holds_data: bool,
    pub(super) hold: Option<Hold>,
    ask: Ask,
}

/// When the member is asked which data depends on the copy. Unless that is never, the copy goes only
/// on the answer to a question that was asked when nothing else was in the way.
#[derive(Clone, Copy, PartialEq)]
enum Ask {
    /// No answer could change what happens.
    Never,
    /// From the start, since other copies wait for the answer before they grow.
    AtOnce,
    /// When nothing else is in the way.
    Last,
    /// The same, and before it answers the member is to see to it that the data outlives the copy.
    ToKeepIt,
}

impl DataCheck {
    pub(super) fn of(
        request: &RemovalRequest<'_>,
        disposal: Disposal,
        earlier: Option<&Removal>,
    ) -> Self {
        let (copy, id) = (request.copy, request.copy.origin.template.id());
        let (is_indirect, deletes) = (request.reason.is_indirect(), disposal != Disposal::Release);
        if holds_data(&id) {
            return Self {
                // Execution deletes a Namespace or a CRD only when it is empty.
                holds_data: deletes && (is_indirect || !id.is_container()),
                hold: (deletes && is_indirect).then_some(Hold::Data),
                ask: Ask::Never,
            };
        }
        let is_confirmed = earlier.is_some_and(|mark| mark.brake == Brake::Confirmed);
        // Data holds the removal, since nobody has asked for it to be lost or left.
        let is_guarded = is_indirect && !request.may_leave_data;
        let is_asked_to_leave_it = is_indirect && request.may_leave_data;
        let others_wait = is_guarded && !is_confirmed && may_hold_data(&copy.work);
        if !deletes && !others_wait {
            return Self {
                holds_data: false,
                hold: None,
                ask: Ask::Never,
            };
        }
        let answer = earlier.and_then(|mark| copy.work.answer_to(mark));
        let has_failed = answer.is_some_and(|it| it.failure.is_some());
        let held_data = earlier.is_some_and(|it| it.holds_data || it.hold == Some(Hold::Data));
        let holds_data = match answer {
            // A confirmation is for what the person was shown, and for no more.
            _ if is_confirmed => held_data,
            _ if has_failed => true,
            _ if is_asked_to_leave_it => false,
            Some(found) => !found.lost.is_empty() || (is_guarded && !found.left.is_empty()),
            None => held_data,
        };
        let is_unheard = others_wait && answer.is_none() && !copy.cluster_is_ready();
        let hold = match has_failed || (is_unheard && !holds_data) {
            true => Some(Hold::DataUnknown),
            false => (is_guarded && holds_data).then_some(Hold::Data),
        };
        // A deleted template takes its data along, so to know that there is some is enough.
        let goes_with_its_template = !is_indirect && hold.is_none();
        let ask = if holds_data && (is_confirmed || goes_with_its_template) {
            Ask::Never
        } else if is_confirmed || is_asked_to_leave_it {
            Ask::ToKeepIt
        } else if others_wait {
            Ask::AtOnce
        } else {
            Ask::Last
        };
        Self {
            holds_data,
            hold,
            ask,
        }
    }

    /// The question that `mark` is to carry. `is_last` if nothing but data is in the way.
    pub(super) fn question(
        &self,
        work: &Work,
        mark: &Removal,
        earlier: Option<&Removal>,
        is_last: bool,
    ) -> Option<Question> {
        let asked = earlier.and_then(|mark| mark.question.as_ref());
        if self.ask == Ask::Never {
            return asked.cloned();
        }
        let keeps_data = is_last && self.ask == Ask::ToKeepIt;
        let still_serves = |it: &&Question| !is_last || (it.is_last && it.keeps_data == keeps_data);
        // A person who is asked to confirm should see what that costs.
        let is_for_a_person = mark.awaits_confirmation() || self.holds_data;
        let id = match asked.filter(still_serves) {
            Some(asked) => asked.id.clone(),
            None if is_last || is_for_a_person || self.ask == Ask::AtOnce => {
                work.metadata.resource_version.clone()?
            }
            None => return None,
        };
        Some(Question {
            id,
            is_last,
            keeps_data,
        })
    }

    /// What is still to be heard from the member, when nothing else is in the way.
    pub(super) fn wait(&self, work: &Work, mark: &Removal) -> Option<Wait> {
        match work.answer_to(mark) {
            _ if self.ask == Ask::Never => None,
            None => Some(Wait::DataAnswer),
            Some(found) => {
                let would_be_lost = self.ask == Ask::ToKeepIt && !found.lost.is_empty();
                (would_be_lost || found.failure.is_some())
                    .then(|| Wait::DataKept(found.to_string()))
            }
        }
    }
}
