//! Finds strays: what this hub has put in a member, and no Work answers for.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_api::{Released, ResourceBinding, Work, keys, names};
use flotilla_client::{Connection, Query};
use flotilla_runtime::{
    Answer, Caches, Catalog, Cause, Failure, Feed, Kind, Object, Target, Typed,
};
use kube::core::ObjectMeta;

/// One look at every kind in one member.
#[derive(Clone, Copy)]
pub struct StraySearch<'a> {
    pub hub: &'a Connection,
    pub hub_id: &'a str,
    pub member: &'a Connection,
    pub cluster: &'a str,
    /// Spares the requests for what this process watches anyway.
    pub caches: Option<&'a Caches>,
    /// Also what was released when the cluster last left, which takes as many requests again.
    pub finds_released: bool,
}

#[derive(Default)]
pub struct Strays {
    /// In the order of their identities.
    pub found: Vec<Arc<Object>>,
    /// The kinds of which nothing is known.
    pub unlisted: Vec<(Kind, Failure)>,
}

impl StraySearch<'_> {
    pub async fn run(self, catalog: &Catalog) -> Result<Strays, Failure> {
        let (mut strays, mut suspects) = (Strays::default(), Vec::new());
        let home = names::execution_namespace(self.cluster);
        let works = Work::kind_in(&home);
        let is_cached = |name: &str| {
            (self.caches).is_some_and(|it| it.peek(&Feed::hub(works), &home, name).is_some())
        };
        for kind in catalog.stored().filter(|kind| kind.name() != "Event") {
            match self.marked(kind).await {
                Ok(objects) => suspects.extend(objects.into_iter().filter(|it| {
                    // Most copies are passed over by name, which takes no decoding.
                    !is_cached(&names::work(&it.id())) && is_stray(it, self.hub_id, is_cached)
                })),
                Err(it) if matches!(it.cause, Cause::Unreachable | Cause::Unauthorized) => {
                    return Err(it);
                }
                Err(failure) => strays.unlisted.push((kind.clone(), failure)),
            }
        }
        if suspects.is_empty() {
            return Ok(strays);
        }
        // Read after the copies, so that one made meanwhile is not taken for a stray.
        let works = self.hub.list_metadata(&Query::new(works, &home)).await?;
        let works: BTreeSet<&str> = works.iter().map(|work| work.name()).collect();
        for suspect in suspects {
            if is_stray(&suspect, self.hub_id, |name| works.contains(name))
                && !self.is_placed_there(&suspect.meta()).await?
            {
                strays.found.push(suspect);
            }
        }
        strays.found.sort_by_key(|it| it.id());
        Ok(strays)
    }

    async fn marked(self, kind: &Kind) -> Answer {
        let feed = Feed::copies(self.member.site(), kind);
        let mut found = match self.caches.and_then(|it| it.peek_all(&feed)) {
            Some(cached) => cached,
            None => self.member.list_metadata(&feed.query()).await?,
        };
        // These two are released for what others keep in them, and run nothing themselves.
        let is_a_container = matches!(kind.name(), "Namespace" | "CustomResourceDefinition");
        if self.finds_released && !is_a_container {
            let selector = format!("{},!{}", keys::RELEASED, keys::MANAGED);
            let query = Query::new(kind, "").labelled(&selector);
            found.extend(self.member.list(&query).await?);
        }
        Ok(found)
    }

    /// Whether its binding still wants it there, so that its Work is only being built again.
    async fn is_placed_there(self, copy: &ObjectMeta) -> Result<bool, Failure> {
        let name = annotation(copy, keys::BINDING_NAME);
        let Some(name) = name.or(annotation(copy, keys::CLUSTER_BINDING_NAME)) else {
            return Ok(false);
        };
        let namespace = annotation(copy, keys::BINDING_NAMESPACE).unwrap_or_default();
        let at = Target::hub::<ResourceBinding>(namespace, name);
        let found = match self.caches {
            Some(caches) => caches.peek(&Feed::hub(&at.kind), namespace, name),
            None => match self.hub.find(&at).await {
                // Anyone in the member can write a name that no object could have.
                Err(failure) if failure.cause == Cause::Invalid => None,
                found => found?,
            },
        };
        let binding = found.and_then(|it| it.typed::<ResourceBinding>().ok());
        Ok(binding.is_some_and(|it| it.spec.targets().contains(self.cluster)))
    }
}

fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str)
}

fn is_stray(object: &Object, hub_id: &str, has_work: impl Fn(&str) -> bool) -> bool {
    let meta = object.meta();
    // Controllers pass a copy's markers on to what they make from it.
    let is_derived = meta.owner_references.iter().flatten().next().is_some();
    if is_derived || object.is_terminating() {
        return false;
    }
    match annotation(&meta, keys::HUB) {
        Some(hub) => {
            hub == hub_id && annotation(&meta, keys::WORK_NAME).is_some_and(|it| !has_work(it))
        }
        None => {
            let id = object.id();
            Released::read(&meta, hub_id).is_some()
                && !has_work(&names::work(&id))
                && !has_work(&names::work_fallback(&id))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stray_is_this_hubs_own_object_and_has_no_work() {
        let kind = Kind::new("v1", "ConfigMap", "configmaps", true);
        let check = |mut metadata: Value| {
            (metadata["name"], metadata["uid"]) = ("web".into(), "u".into());
            let object = Object::whole(&kind, &json!({"metadata": metadata}).to_string());
            is_stray(&object.unwrap(), "hub", |name| name == "living")
        };
        let marked = |hub, work: Option<&str>| {
            let mut annotations = json!({keys::HUB: hub});
            work.inspect(|name| annotations[keys::WORK_NAME] = (*name).into());
            json!({"annotations": annotations})
        };
        assert!(check(marked("hub", Some("gone"))));
        assert!(!check(marked("hub", Some("living"))));
        assert!(!check(marked("another", Some("gone"))));
        assert!(!check(marked("hub", None)));
        let mut derived = marked("hub", Some("gone"));
        derived["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "A", "name": "a", "uid": "a"}]);
        assert!(!check(derived));
        for (hub, expected) in [("hub", true), ("another", false)] {
            let mut released = ObjectMeta {
                uid: Some("u".to_owned()),
                ..ObjectMeta::default()
            };
            Released { created: true }.write(&mut released, hub);
            assert_eq!(check(json!(released)), expected);
        }
    }
}
