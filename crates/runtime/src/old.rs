//! To be removed: the names that callers have yet to move from.

use std::sync::Arc;

use flotilla_api::{KindRules, ObjectId, PropagationPolicy, ResourceBinding, Work};
use jiff::Timestamp;

use crate::lookup::{self, CONVENTIONS};
use crate::{
    Connection, Controller, Engine, Feed, Fence, Hub, Kind, Metrics, Object, Store, Tag, Template,
    Typed, Unknown, View,
};

impl View<'_> {
    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn hub(self) -> Result<Hub, Unknown> {
        lookup::hub(self)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn template(self, id: &ObjectId) -> Result<Template, Unknown> {
        lookup::template(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn template_as(self, id: &ObjectId, api_version: &str) -> Result<Template, Unknown> {
        lookup::template_as(self, id, api_version)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn bindings(self, id: &ObjectId) -> Result<Vec<Arc<ResourceBinding>>, Unknown> {
        lookup::bindings(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn works(self, id: &ObjectId) -> Result<Vec<Arc<Work>>, Unknown> {
        lookup::works(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn rules(self, api_version: &str, kind: &str) -> Result<KindRules, Unknown> {
        lookup::rules(self, api_version, kind)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn is_installed_live(self) -> Result<bool, Unknown> {
        lookup::is_installed_live(self)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn candidate_policies(self, id: &ObjectId) -> Result<Vec<Arc<PropagationPolicy>>, Unknown> {
        lookup::candidate_policies(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn has_tenants(self, namespace: &str) -> Result<bool, Unknown> {
        lookup::has_tenants(self, namespace)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn is_reserved(self, id: &ObjectId) -> Result<bool, Unknown> {
        lookup::is_reserved(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn is_beyond_a_tenant(self, id: &ObjectId) -> Result<bool, Unknown> {
        lookup::is_beyond_a_tenant(self, id)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn hub_versions(self, group: &str, kind: &str) -> Result<Vec<Kind>, Unknown> {
        lookup::hub_versions(self, group, kind)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn hub_kind(self, group: &str, kind: &str) -> Result<Option<Kind>, Unknown> {
        lookup::hub_kind(self, group, kind)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn hub_kind_as(
        self,
        group: &str,
        kind: &str,
        api_version: &str,
    ) -> Result<Option<Kind>, Unknown> {
        lookup::hub_kind_as(self, group, kind, api_version)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn converts_by_renaming(self, kind: &Kind) -> Result<bool, Unknown> {
        lookup::converts_by_renaming(self, kind)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn schema_defaults(self, kind: &Kind) -> Result<serde_json::Value, Unknown> {
        lookup::schema_defaults(self, kind)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn tagged<T: Typed>(self, tag: Tag<'_>) -> Result<Vec<Arc<T>>, Unknown> {
        self.by_index(tag)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn objects_tagged(self, feed: &Feed, tag: Tag<'_>) -> Result<Vec<Arc<Object>>, Unknown> {
        self.objects_by_index(feed, tag)
    }

    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn works_gone(self, feed: &Feed, namespace: &str) -> u64 {
        self.deletions(feed, namespace)
    }
}

impl Store {
    #[deprecated = "moved to flotilla_lookup, or renamed"]
    pub fn new(controllers: Vec<Arc<dyn Controller>>, started: Timestamp) -> Self {
        Self::with(&CONVENTIONS, controllers, started)
    }

    #[deprecated = "use peek_all or peek_by_index"]
    pub fn loaded(&self, feed: &Feed, tag: Option<Tag<'_>>) -> Option<Vec<Arc<Object>>> {
        match tag {
            Some(tag) => self.peek_by_index(feed, tag),
            None => self.peek_all(feed),
        }
    }
}

impl Engine {
    #[deprecated = "use Engine::with(Store::with(&lookup::CONVENTIONS, controllers, now), hub, ..)"]
    pub fn new(
        hub: &Connection,
        controllers: Vec<Arc<dyn Controller>>,
        metrics: Arc<Metrics>,
        fence: Fence,
    ) -> Self {
        let store = Store::with(&CONVENTIONS, controllers, Timestamp::now());
        Self::with(store, hub, metrics, fence)
    }

    #[deprecated = "use Engine::with(store.for_agent(name), ..), then sites().set(member.site(), Ok(member))"]
    pub fn for_agent(
        hub: &Connection,
        (cluster, member): (&str, &Connection),
        controllers: Vec<Arc<dyn Controller>>,
        metrics: Arc<Metrics>,
        fence: Fence,
    ) -> Self {
        let store = Store::with(&CONVENTIONS, controllers, Timestamp::now());
        let engine = Self::with(store.for_agent(cluster), hub, metrics, fence);
        engine.sites().set(member.site(), Ok(member.clone()));
        engine
    }
}
