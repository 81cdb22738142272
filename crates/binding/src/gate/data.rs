//! The gate's rule on data: what the member is asked, and what its answer holds back.

use flotilla_api::{Brake, DataReport, Disposal, Hold, Question, Removal};
use flotilla_interpreter::{holds_data, may_hold_data};

use super::Case;

/// How a removal stands with the data that depends on its copy.
pub(super) struct DataCheck<'a> {
    /// Going ahead costs data, or may.
    pub(super) holds_data: bool,
    pub(super) hold: Option<Hold>,
    /// Whether the member's word is needed before the copy may go.
    needs_an_answer: bool,
    /// Whether other copies wait for the answer, so that it is needed before all else is ready.
    is_awaited: bool,
    keeps_data: bool,
    asked: Option<&'a Question>,
    answer: Option<&'a DataReport>,
}

impl<'a> DataCheck<'a> {
    pub(super) fn of(case: &Case<'a>, earlier: Option<&'a Removal>) -> Self {
        let (work, id) = (&case.copy.work, case.copy.origin.template.id());
        let is_indirect = case.reason.is_indirect();
        let destroys = case.disposal() != Disposal::Release;
        let is_confirmed = earlier.is_some_and(|mark| mark.brake == Brake::Confirmed);
        let was_data = earlier.is_some_and(|it| it.holds_data || it.hold == Some(Hold::Data));
        let mut check = Self {
            holds_data: false,
            hold: None,
            needs_an_answer: false,
            is_awaited: false,
            keeps_data: false,
            asked: earlier.and_then(|mark| mark.question.as_ref()),
            answer: earlier.and_then(|mark| work.answer_to(mark)),
        };
        if holds_data(&id) {
            // Execution deletes these only when they are empty.
            let is_a_container = id.is("", "Namespace") || super::contents::is_a_definition(&id);
            check.holds_data = destroys && (is_indirect || !is_a_container);
            check.hold = (destroys && is_indirect).then_some(Hold::Data);
            return check;
        }
        let is_guarded = is_indirect && !case.may_leave_data;
        check.is_awaited = is_guarded && !is_confirmed && may_hold_data(work);
        if !destroys && !check.is_awaited {
            return check;
        }
        let has_failed = check.answer.is_some_and(|it| it.failure.is_some());
        check.holds_data = match check.answer {
            _ if is_confirmed => was_data,
            _ if has_failed => true,
            _ if is_indirect && !is_guarded => false,
            Some(found) => !found.lost.is_empty() || (is_guarded && !found.left.is_empty()),
            None => was_data,
        };
        let is_unheard = check.is_awaited && check.answer.is_none() && !case.copy.is_ready();
        check.hold = if has_failed || (is_unheard && !check.holds_data) {
            Some(Hold::DataUnknown)
        } else {
            (is_guarded && check.holds_data).then_some(Hold::Data)
        };
        check.needs_an_answer = !(is_confirmed && check.holds_data);
        check.keeps_data = is_confirmed || (is_indirect && !is_guarded);
        check
    }

    /// The question that the mark is to carry. `is_last` if nothing but data is in the way.
    pub(super) fn question(
        &self,
        case: &Case<'_>,
        mark: &Removal,
        is_last: bool,
    ) -> Option<Question> {
        // A person who is asked to confirm should see what that costs.
        let is_wanted = is_last || self.is_awaited || mark.awaits_confirmation() || self.holds_data;
        if !self.needs_an_answer || self.is_settled(case) {
            return self.asked.cloned();
        }
        let keeps_data = is_last && self.keeps_data;
        let stands =
            |asked: &&Question| !is_last || (asked.is_last && asked.keeps_data == keeps_data);
        let id = match self.asked.filter(stands) {
            Some(asked) => asked.id.clone(),
            None if is_wanted => case.copy.work.metadata.resource_version.clone()?,
            None => return None,
        };
        Some(Question {
            id,
            is_last,
            keeps_data,
        })
    }

    /// A deleted template takes its data along, so to know that there is some is enough.
    fn is_settled(&self, case: &Case<'_>) -> bool {
        !case.reason.is_indirect() && self.holds_data && self.hold.is_none()
    }

    /// What is still to be heard from the member, when nothing else is in the way.
    pub(super) fn awaited(&self, case: &Case<'_>, mark: &Removal) -> Option<String> {
        if !self.needs_an_answer || self.is_settled(case) {
            return None;
        }
        match case.copy.work.answer_to(mark) {
            None => Some("the cluster is being asked whether it holds data".to_owned()),
            Some(found)
                if found.failure.is_some() || (self.keeps_data && !found.lost.is_empty()) =>
            {
                Some(format!("its data is being made to outlive it: {found}"))
            }
            Some(_) => None,
        }
    }
}
