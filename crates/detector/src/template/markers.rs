//! Mirrors the claim in a template's labels and annotations, for tools that look for it there.

use flotilla_api::{Claim, Uid, keys};
use flotilla_runtime::{Action, Cause, Memo, Object, Outcome, Site, View, Write};

/// The template and the claim whose markers the hub has refused. They are not tried again.
#[derive(Default, PartialEq)]
struct Refused(Option<(Uid, Option<Claim>)>);

/// The patch that makes the markers right. Since it raises the generation of some kinds, it goes
/// ahead of the binding; once it has been tried it holds up nothing.
pub(super) fn correct(
    view: View<'_>,
    template: &Object,
    claim: Option<&Claim>,
    memo: &mut Memo,
) -> Option<Write> {
    // To change a role or a role binding takes the rights that it grants, which the controller lacks.
    if template.kind().group() == "rbac.authorization.k8s.io" {
        return None;
    }
    let before = template.meta();
    // The markers of a copy are the business of the hub that made it.
    let is_a_copy = (before.labels.as_ref()).is_some_and(|all| all.contains_key(keys::MANAGED));
    if claim.is_none() && is_a_copy {
        return None;
    }
    let mut after = before.clone();
    match claim {
        Some(claim) => claim.write(&mut after),
        None => Claim::erase(&mut after),
    }
    let write = Write::metadata(&Site::Hub, template, &before, &after)?.if_permitted();
    let this = Refused(Some((template.uid().clone(), claim.cloned())));
    let cause = attempt(view, template)
        .filter(|tried| markers_in(&tried.write) == markers_in(&write))
        .map(|tried| tried.result.as_ref().err().map(|failure| failure.cause));
    memo.with(|refused: &mut Refused| match cause {
        Some(Some(Cause::Forbidden | Cause::Invalid | Cause::InvalidField)) => {
            *refused = this;
            None
        }
        None | Some(Some(Cause::Conflict | Cause::NotFound)) => (*refused != this).then_some(write),
        Some(_) => None,
    })
}

/// Whether a patch has just shown this incarnation of the template to be alive.
pub(super) fn were_just_written(view: View<'_>, template: &Object) -> bool {
    let written = attempt(view, template).and_then(|tried| tried.result.as_ref().ok()?.as_ref());
    written.is_some_and(|written| written.uid() == template.uid())
}

fn attempt<'a>(view: View<'a>, template: &Object) -> Option<&'a Outcome> {
    let target = template.target(&Site::Hub);
    view.outcomes().iter().rfind(|it| it.write.target == target)
}

/// The claim or the template may have changed since an attempt, which then says nothing of this one.
fn markers_in(write: &Write) -> Option<[&serde_json::Value; 3]> {
    let Action::Patch(patch) = &write.action else {
        return None;
    };
    Some(["uid", "labels", "annotations"].map(|field| &patch["metadata"][field]))
}
