//! What keeps the copy of a deleted template: a workload beside it that has yet to get the revision
//! which does without it. In one cluster the two changes would arrive together.

use flotilla_api::Work;
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;

use crate::placement::needed_by;
use crate::rollout::kept_by_a_rollout;
use crate::scene::{Copy, Scene};
use crate::wanted::is_released;

/// Why a copy outlives its template for now.
pub(crate) fn awaited(copy: &Copy, scene: &Scene<'_>) -> Result<Option<String>, Unknown> {
    if let Some(why) = kept_by_a_rollout(copy, scene)? {
        return Ok(Some(why));
    }
    // A successor takes its place, and may be what the workload waits for.
    if (scene.template.as_ref()).is_some_and(|it| *it.uid() != copy.origin.template.uid) {
        return Ok(None);
    }
    for parent in needed_by(copy, scene)? {
        if let Some(origin) = parent.origin().filter(|it| !it.standby)
            && is_behind(&parent, scene)?
        {
            let workload = origin.template.id();
            return Ok(Some(format!("the running revision of {workload} needs it")));
        }
    }
    Ok(None)
}

/// Whether a Work's member lacks a revision that is on its way, and no longer refers to the template.
fn is_behind(parent: &Work, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let Some(from) = parent.origin().map(|origin| &origin.template) else {
        return Ok(false);
    };
    let (view, id) = (scene.view.spec(), from.id());
    let is_placed = lookup::bindings(view, &id)?
        .first()
        .is_some_and(|it| !is_released(it));
    let template = lookup::template(view, &id)?.present();
    let Some(template) = template.filter(|it| is_placed && !it.is_terminating()) else {
        return Ok(false);
    };
    let interpreter = Interpreter::new(lookup::rules(view, &from.api_version, &from.kind)?);
    let references = interpreter.dependencies(&template.value()?);
    let is_this = |it: &flotilla_api::Dependency| it.selects(scene.id, &Default::default());
    if !references.is_ok_and(|all| !all.iter().any(is_this)) {
        return Ok(false);
    }
    // This read is woken by the member's report.
    let at = flotilla_runtime::Target::of(parent);
    let reported = scene.view.get::<Work>(&at.namespace, &at.name)?;
    Ok(template.revision()?.content != from.revision.content
        || reported.is_some_and(|it| it.current_report().is_none() || it.refusal().is_some()))
}
