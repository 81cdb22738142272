//! What one resource selector matches, and what to tell a person when that is nothing.

use std::sync::Arc;

use flotilla_api::{ObjectId, PolicyRef, Reason, ResourceSelector};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Kind, Object, Site, Unknown, View};

use super::ready::Finding;
use crate::typos::{nearest, pairs};
use crate::{Settings, index};

/// Among more objects than this, no label is suggested: each idle policy would read them all.
const SEARCHED: usize = 500;

pub(super) enum Selection {
    Templates(Vec<ObjectId>),
    /// Nothing as yet, for this reason.
    Nothing(Finding),
    /// Nothing ever, as the selector or the hub stands.
    Broken(Finding),
}

fn broken(reason: Reason, message: String) -> Result<Selection, Unknown> {
    Ok(Selection::Broken(Finding::new(reason, message)))
}

/// One selector of one policy.
pub(super) struct Selector<'a> {
    pub(super) settings: &'a Settings,
    pub(super) view: View<'a>,
    pub(super) policy: &'a PolicyRef,
    pub(super) selector: &'a ResourceSelector,
    /// Whether to look for what was probably meant, if nothing matches.
    pub(super) may_suggest: bool,
}

impl Selector<'_> {
    pub(super) fn select(&self) -> Result<Selection, Unknown> {
        let (view, selector) = (self.view, self.selector);
        let (api_version, name) = (&selector.api_version, &selector.kind);
        if let Err(error) = selector.validate() {
            return broken(Reason::InvalidSelector, error.to_string());
        }
        let Some(kind) = lookup::hub_kind(view, selector.group(), name)? else {
            let advice = self.advice_on_kind()?;
            let message = format!("the hub does not serve {name} in {api_version}; {advice}");
            return broken(Reason::UnknownKind, message);
        };
        if let Some((reason, message)) = self.out_of_reach(&kind) {
            return broken(reason, message);
        }
        let selection = self.matching(&kind)?;
        let named = lookup::hub_kind_as(view, selector.group(), name, api_version)?;
        // A watch that needs a conversion webhook fails only once there is something to convert.
        if let (Some(named), Selection::Templates(_)) = (named.filter(|it| *it != kind), &selection)
            && !matches!(self.matching(&named)?, Selection::Templates(_))
        {
            let message = format!(
                "the hub does not give {name} as {api_version}, which may take a conversion webhook that does not run there: name {} in the selector",
                kind.api_version()
            );
            return broken(Reason::ListFailed, message);
        }
        Ok(selection)
    }

    /// Empty for all namespaces, and for a cluster-scoped kind.
    fn namespace(&self) -> &str {
        match self.policy.namespace.as_str() {
            "" => &self.selector.namespace,
            own => own,
        }
    }

    /// Why no object of the kind could be claimed, whatever its name and labels.
    fn out_of_reach(&self, kind: &Kind) -> Option<(Reason, String)> {
        let (name, namespace) = (kind.name(), self.namespace());
        if self.settings.skipped_apis.covers(kind) {
            let why = "it belongs to the control plane, or is in the controller's --skipped-propagating-apis";
            Some((
                Reason::SkippedKind,
                format!("{name} is never propagated: {why}"),
            ))
        } else if self.settings.skipped_namespaces.covers(namespace) {
            let why = "it is reserved, or in the controller's --skipped-propagating-namespaces";
            let message = format!("nothing in namespace {namespace} is propagated: {why}");
            Some((Reason::SkippedNamespace, message))
        } else if !kind.is_namespaced() && !namespace.is_empty() {
            let advice = "select it in a ClusterPropagationPolicy, with no namespace";
            Some((
                Reason::WrongScope,
                format!("{name} is cluster-scoped: {advice}"),
            ))
        } else if !["", namespace].contains(&self.selector.namespace.as_str()) {
            let message =
                format!("a PropagationPolicy selects only in its own namespace, {namespace}");
            Some((Reason::WrongScope, message))
        } else {
            None
        }
    }

    fn matching(&self, kind: &Kind) -> Result<Selection, Unknown> {
        let objects = match self.candidates(kind) {
            Err(Unknown::Failed(failure)) => return broken(Reason::ListFailed, failure.message),
            objects => objects?,
        };
        let (mut templates, mut excluded) = (Vec::new(), None);
        for object in objects.iter().filter(|object| !object.is_terminating()) {
            let (id, labels) = (object.id(), object.labels());
            if self.selector.rank(self.namespace(), &id, &labels).is_some() {
                match self.settings.exclusion(kind, &id, &labels) {
                    Some(why) => excluded = excluded.or(Some((id, why))),
                    None => templates.push(id),
                }
            }
        }
        let finding = match excluded {
            _ if !templates.is_empty() => return Ok(Selection::Templates(templates)),
            Some((id, why)) => Finding::new(
                Reason::NotClaimable,
                format!("{id} cannot be claimed: {why}"),
            ),
            None if self.may_suggest => Finding::new(Reason::NoMatch, self.why_no_match(kind)?),
            None => Finding::new(Reason::NoMatch, "nothing matches"),
        };
        Ok(Selection::Nothing(finding))
    }

    /// The fewest objects that are sure to include all that match.
    fn candidates(&self, kind: &Kind) -> Result<Vec<Arc<Object>>, Unknown> {
        let (feed, namespace, name) = (Feed::hub(kind), self.namespace(), &self.selector.name);
        if !name.is_empty() && kind.is_namespaced() != namespace.is_empty() {
            return Ok(Vec::from_iter(self.view.object(&feed, namespace, name)?));
        }
        match self.selector.telling_label(&self.policy.name) {
            Some(label) => {
                (self.view).objects_by_index(&feed, index::Labelled { namespace, label })
            }
            None => self.in_reach(kind),
        }
    }

    fn in_reach(&self, kind: &Kind) -> Result<Vec<Arc<Object>>, Unknown> {
        match self.namespace() {
            "" => self.view.objects(&Feed::hub(kind)),
            namespace => self.view.objects_in(&Feed::hub(kind), namespace),
        }
    }

    fn why_no_match(&self, kind: &Kind) -> Result<String, Unknown> {
        let objects = self.in_reach(kind)?;
        let such = match self.namespace() {
            "" => kind.name().to_owned(),
            namespace => format!("{} in namespace {namespace}", kind.name()),
        };
        let (message, meant) = match (self.selector.name.as_str(), &self.selector.label_selector) {
            ("", None) => (format!("there is no {such}"), None),
            ("", Some(labels)) => {
                let searched = objects.iter().filter(|_| objects.len() <= SEARCHED);
                let known: Vec<_> = searched.flat_map(|it| pairs(&it.labels())).collect();
                let mut wanted = labels.match_labels.iter().flat_map(pairs);
                let meant =
                    wanted.find_map(|it| nearest(&it, known.clone()).filter(|meant| *meant != it));
                (format!("no {such} has labels that match"), meant)
            }
            (name, _) => {
                let meant = nearest(name, objects.iter().map(|it| it.name().to_owned()));
                (
                    format!("no {such} is named {name:?}"),
                    meant.filter(|it| it != name),
                )
            }
        };
        Ok(match meant {
            Some(meant) => format!("{message}; did you mean {meant:?}?"),
            None => message,
        })
    }

    fn advice_on_kind(&self) -> Result<String, Unknown> {
        let catalog = self.view.catalog(&Site::Hub)?;
        let names = catalog.stored().map(|kind| kind.name().to_owned());
        let meant = nearest(&self.selector.kind, names);
        let kind = (catalog.stored()).find(|kind| Some(kind.name()) == meant.as_deref());
        Ok(match kind {
            Some(kind) => format!("did you mean {} in {}?", kind.name(), kind.api_version()),
            None => "install its CustomResourceDefinition on the hub".to_owned(),
        })
    }
}
