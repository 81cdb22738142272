//! What one resource selector matches, and what to tell a person when that is nothing.

use std::sync::Arc;

use flotilla_api::{ObjectId, PolicyRef, ResourceSelector};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Kind, Object, Site, Unknown, View};

use super::Finding;
use crate::Settings;
use crate::index;

/// The most edits between a name and the one that was probably meant.
const TYPO: usize = 2;
/// Among more objects than this, no label is suggested: each idle policy would read them all.
const SEARCHED: usize = 500;

pub(super) enum Selection {
    Templates(Vec<ObjectId>),
    /// Nothing as yet, for this reason.
    Nothing(Finding),
    /// Nothing ever, as the selector or the hub stands.
    Broken(Finding),
}

pub(super) fn select(
    settings: &Settings,
    view: View<'_>,
    policy: &PolicyRef,
    selector: &ResourceSelector,
    suggests: bool,
) -> Result<Selection, Unknown> {
    let broken = |reason, message: String| Ok(Selection::Broken(Finding::new(reason, message)));
    let (api_version, name) = (&selector.api_version, &selector.kind);
    if let Err(error) = selector.validate() {
        return broken("InvalidSelector", error.to_string());
    }
    let Some(kind) = lookup::hub_kind(view, selector.group(), name)? else {
        return broken(
            "UnknownKind",
            format!(
                "the hub does not serve {name} in {api_version}{}",
                likely_kind(view, selector)?
            ),
        );
    };
    let namespace = if policy.namespace.is_empty() {
        &selector.namespace
    } else {
        &policy.namespace
    };
    if settings.skipped_apis.covers(&kind) {
        return broken(
            "SkippedKind",
            format!(
                "{name} is never propagated: it belongs to the control plane, or is in --skipped-propagating-apis"
            ),
        );
    }
    if settings.skipped_namespaces.covers(namespace) {
        return broken(
            "SkippedNamespace",
            format!(
                "nothing in namespace {namespace} is propagated: it is reserved, or in --skipped-propagating-namespaces"
            ),
        );
    }
    if !kind.is_namespaced() && !namespace.is_empty() {
        return broken(
            "WrongScope",
            format!(
                "{name} is cluster-scoped: select it in a ClusterPropagationPolicy, with no namespace"
            ),
        );
    }
    if !selector.namespace.is_empty() && selector.namespace != *namespace {
        return broken(
            "WrongScope",
            format!("a PropagationPolicy selects only in its own namespace, {namespace}"),
        );
    }
    let read_as = |kind: &Kind| match matching(
        settings,
        view,
        kind,
        namespace,
        (policy, selector),
        suggests,
    ) {
        Err(Unknown::Failed(failure)) => broken("ListFailed", failure.message),
        selection => selection,
    };
    let selection = read_as(&kind)?;
    let named = lookup::hub_kind_as(view, selector.group(), name, api_version)?;
    // A watch that needs a conversion webhook fails only once there is something to convert.
    if let (Some(named), Selection::Templates(_)) = (named.filter(|it| *it != kind), &selection)
        && !matches!(read_as(&named)?, Selection::Templates(_))
    {
        let readable = kind.api_version();
        return broken(
            "ListFailed",
            format!(
                "the hub does not give {name} as {api_version}, which may take a conversion webhook that does not run there: name {readable} in the selector"
            ),
        );
    }
    Ok(selection)
}

fn matching(
    settings: &Settings,
    view: View<'_>,
    kind: &Kind,
    namespace: &str,
    (policy, selector): (&PolicyRef, &ResourceSelector),
    suggests: bool,
) -> Result<Selection, Unknown> {
    let names_one = !selector.name.is_empty() && kind.is_namespaced() != namespace.is_empty();
    let feed = Feed::hub(kind);
    let objects = match selector.telling_label(policy.name.as_str()) {
        _ if names_one => Vec::from_iter(view.object(&feed, namespace, &selector.name)?),
        Some(label) => view.objects_by_index(&feed, index::Labelled { namespace, label })?,
        None => in_reach(view, kind, namespace)?,
    };
    let (mut templates, mut excluded) = (Vec::new(), None);
    for object in objects.iter().filter(|object| !object.is_terminating()) {
        let (id, labels) = (object.id(), object.labels());
        if selector.rank(namespace, &id, &labels).is_some() {
            match settings.exclusion(kind, &id, &labels) {
                Some(why) => {
                    excluded = excluded.or_else(|| Some(format!("{id} cannot be claimed: {why}")))
                }
                None => templates.push(id),
            }
        }
    }
    Ok(match excluded {
        _ if !templates.is_empty() => Selection::Templates(templates),
        Some(message) => Selection::Nothing(Finding::new("NotClaimable", message)),
        None if !suggests => Selection::Nothing(Finding::new("NoMatch", "nothing matches")),
        None => Selection::Nothing(Finding::new(
            "NoMatch",
            no_match(view, kind, namespace, selector)?,
        )),
    })
}

fn in_reach(view: View<'_>, kind: &Kind, namespace: &str) -> Result<Vec<Arc<Object>>, Unknown> {
    match namespace {
        "" => view.objects(&Feed::hub(kind)),
        namespace => view.objects_in(&Feed::hub(kind), namespace),
    }
}

fn no_match(
    view: View<'_>,
    kind: &Kind,
    namespace: &str,
    selector: &ResourceSelector,
) -> Result<String, Unknown> {
    let place = if namespace.is_empty() {
        String::new()
    } else {
        format!(" in namespace {namespace}")
    };
    let (objects, kind) = (in_reach(view, kind, namespace)?, kind.name());
    let suggest = |meant: Option<String>| {
        meant
            .map(|meant| format!("; did you mean {meant:?}?"))
            .unwrap_or_default()
    };
    Ok(match (selector.name.as_str(), &selector.label_selector) {
        ("", None) => format!("there is no {kind}{place}"),
        ("", Some(labels)) => {
            let searched = Some(&objects).filter(|all| all.len() <= SEARCHED);
            let pairs = || {
                (searched.into_iter().flatten())
                    .flat_map(|object| object.labels())
                    .map(|(key, value)| format!("{key}={value}"))
            };
            let mut wanted = labels
                .match_labels
                .iter()
                .flatten()
                .map(|(key, value)| format!("{key}={value}"));
            let meant =
                wanted.find_map(|pair| nearest(&pair, pairs()).filter(|found| *found != pair));
            format!("no {kind}{place} has labels that match{}", suggest(meant))
        }
        (name, _) => {
            let meant = nearest(name, objects.iter().map(|object| object.name().to_owned()));
            format!(
                "no {kind}{place} is named {name:?}{}",
                suggest(meant.filter(|found| found != name))
            )
        }
    })
}

fn likely_kind(view: View<'_>, selector: &ResourceSelector) -> Result<String, Unknown> {
    let catalog = view.catalog(&Site::Hub)?;
    let meant = nearest(
        &selector.kind,
        catalog.stored().map(|kind| kind.name().to_owned()),
    );
    let kind = catalog
        .stored()
        .find(|kind| Some(kind.name()) == meant.as_deref());
    Ok(kind.map_or_else(
        || "; install its CustomResourceDefinition on the hub".to_owned(),
        |kind| format!("; did you mean {} in {}?", kind.name(), kind.api_version()),
    ))
}

pub(crate) fn nearest(written: &str, known: impl Iterator<Item = String>) -> Option<String> {
    let close = known.filter(|name| name.len().abs_diff(written.len()) <= TYPO);
    let scored = close.map(|name| (strsim::osa_distance(written, &name), name));
    // Any two very short names are within two edits of each other.
    scored
        .filter(|(edits, _)| *edits <= TYPO && edits * 2 < written.len())
        .min()
        .map(|(_, name)| name)
}
