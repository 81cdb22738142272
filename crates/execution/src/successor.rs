//! Tries the manifest that is to replace a copy, by a dry run, while the copy still runs.

use flotilla_api::{DryRunResult, Work, digest_of_json, packing, remove_field};
use flotilla_runtime::{Action, Live, Target, Unknown, View, Write};
use serde_json::Value;

use crate::markers;
use crate::member::Member;
use crate::sync::{defaults, identity, replacement};
use crate::wait::Wait;

/// The next write, until the Work says how the dry run went. One that was refused is made again
/// after each backoff.
pub(crate) fn next(work: &Work, member: &Member, view: View<'_>) -> Result<Option<Write>, Unknown> {
    let Some(manifest) = work.origin().and_then(|origin| origin.successor.as_ref()) else {
        return Ok(None);
    };
    let mut trial = DryRunResult {
        manifest: digest_of_json(manifest),
        refusal: None,
    };
    if work.report().and_then(|it| it.trial.as_ref()) == Some(&trial) {
        return Ok(None);
    }
    let unpacked = packing::unpack(manifest);
    let manifest = unpacked.as_ref().unwrap_or(manifest);
    let hash = digest_of_json(manifest);
    let mut outcomes = view.outcomes().iter();
    let tried = outcomes.rfind(|tried| match &tried.write.action {
        Action::DryRunCreate(body) => {
            body["metadata"]["annotations"][flotilla_api::keys::MANIFEST_HASH] == *hash
        }
        _ => false,
    });
    match tried.map(|tried| &tried.result) {
        Some(Ok(_)) => {}
        Some(Err(failure)) if failure.is_routine() => return Ok(None),
        Some(Err(failure)) => trial.refusal = Some(failure.to_string()),
        None => match dry_run(manifest, work, member, view)? {
            Ok(Some(write)) => return Ok(Some(write)),
            Ok(None) => {}
            Err(wait) => trial.refusal = Some(wait.to_string()),
        },
    }
    let mut after = work.clone();
    let status = after.status.get_or_insert_default();
    status.flotilla.get_or_insert_default().trial = Some(trial);
    Ok(Write::status(work, &after))
}

/// `None` if there is no copy to lose.
fn dry_run(
    manifest: &Value,
    work: &Work,
    member: &Member,
    view: View<'_>,
) -> Result<Result<Option<Write>, Wait>, Unknown> {
    let Some([api_version, kind, namespace, name]) = identity(manifest) else {
        return Ok(Err(Wait::MalformedManifest));
    };
    let Some(served) = view.served(&member.site, api_version, kind)? else {
        let has_a_copy = work.report().is_some_and(|it| !it.copy_uid.is_empty());
        let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
        return Ok(match has_a_copy {
            true => Err(Wait::KindMissing { api_version, kind }),
            false => Ok(None),
        });
    };
    let target = Target::new(member.site.clone(), &served, namespace, name);
    let Live::Found(old) = view.live(&target)? else {
        return Ok(Ok(None));
    };
    let mut body = manifest.clone();
    for pointer in defaults::built_in(manifest) {
        remove_field(&mut body, &pointer);
    }
    markers::mark(&mut body, manifest, &member.hub, work, true);
    let write = replacement::dry_run_of_creation(&target, body, &old)?;
    Ok(Ok(Some(write)))
}
