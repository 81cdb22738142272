//! A planner's only window on the world. Every read through it is also a subscription.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::group_of;
use jiff::Timestamp;

use crate::cache::{Facet, Query, fingerprint};
use crate::{
    Answer, Catalog, Cause, Feed, Kind, Object, Outcome, Read, Site, Store, Tag, Target, TaskId,
    Typed, Unknown,
};

/// One run of a planner.
pub(super) struct Pass<'a> {
    pub(super) store: &'a Store,
    pub(super) task: TaskId,
    pub(super) now: Timestamp,
    pub(super) answers: &'a BTreeMap<Read, Answer>,
    pub(super) outcomes: &'a [Outcome],
    pub(super) topics: RefCell<Vec<u64>>,
    /// The live reads that it consulted, answered or not.
    pub(super) asked: RefCell<BTreeSet<Read>>,
    pub(super) load: Load,
    pub(super) gave_way: Cell<bool>,
}

/// How much of its tenant's work is queueing around a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Load {
    #[default]
    Calm,
    /// Other controllers are far behind, but the key need not give way to them, or no longer.
    Burst,
    /// Deliveries are queueing, and a status write should wait for them.
    Crowded,
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pass: &'a Pass<'a>,
    facet: Facet,
}

/// What the server itself says about an object.
#[derive(Clone, Debug)]
pub enum Live {
    Found(Arc<Object>),
    Absent,
    KindMissing,
}

impl<'a> View<'a> {
    pub(super) fn new(pass: &'a Pass<'a>) -> Self {
        Self {
            pass,
            facet: Facet::Whole,
        }
    }

    /// A view whose reads are not woken by a change of status alone. For a Cluster, a change of
    /// readiness or of APIs does wake them, and one of capacity does not.
    pub fn spec(self) -> Self {
        Self {
            facet: Facet::Spec,
            ..self
        }
    }

    /// A view whose reads no change wakes, for a planner that sets its own time to look again.
    pub fn unwatched(self) -> Self {
        Self {
            facet: Facet::Nothing,
            ..self
        }
    }

    /// For a planner that has only a status left to write. While deliveries are queueing for the
    /// key's tenant, this ends the pass, and the planner runs again after them.
    pub fn give_way(self) -> Result<(), Unknown> {
        self.pass.gave_way.set(self.is_crowded());
        match self.is_crowded() {
            true => Err(Unknown::Pending),
            false => Ok(()),
        }
    }

    /// Whether [`View::give_way`] would end the pass.
    pub fn is_crowded(self) -> bool {
        self.pass.load == Load::Crowded
    }

    /// Whether so much is queueing for the key's tenant that slowness is no sign of a fault.
    pub fn is_in_a_burst(self) -> bool {
        self.pass.load != Load::Calm
    }

    pub fn now(self) -> Timestamp {
        self.pass.now
    }

    /// When this process began to lead.
    pub fn started(self) -> Timestamp {
        self.pass.store.started
    }

    /// The cluster whose agent this process is. `None` in the hub's own controller.
    pub fn agent(self) -> Option<&'a str> {
        self.pass.store.agent.as_deref()
    }

    /// A hub object. For a type with two scopes, an empty namespace means the cluster-scoped kind.
    pub fn get<T: Typed>(self, namespace: &str, name: &str) -> Result<Option<Arc<T>>, Unknown> {
        let found = self.object(&Feed::hub(T::kind_in(namespace)), namespace, name)?;
        Ok(found.map(|object| object.typed()).transpose()?)
    }

    /// The hub objects of one namespace or, given none, the cluster-scoped ones, by name.
    pub fn list<T: Typed>(self, namespace: &str) -> Result<Vec<Arc<T>>, Unknown> {
        Ok(decodable(self.objects_in(
            &Feed::hub(T::kind_in(namespace)),
            namespace,
        )?))
    }

    /// The hub objects of either scope under an index key.
    pub fn tagged<T: Typed>(self, tag: Tag<'_>) -> Result<Vec<Arc<T>>, Unknown> {
        let mut found = Vec::new();
        for feed in Feed::of::<T>() {
            found.extend(decodable(self.objects_tagged(&feed, tag)?));
        }
        Ok(found)
    }

    pub fn object(
        self,
        feed: &Feed,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Object>>, Unknown> {
        Ok(self
            .query(feed, Query::One(&format!("{namespace}/{name}")))?
            .pop())
    }

    pub fn objects(self, feed: &Feed) -> Result<Vec<Arc<Object>>, Unknown> {
        self.query(feed, Query::All)
    }

    pub fn objects_in(self, feed: &Feed, namespace: &str) -> Result<Vec<Arc<Object>>, Unknown> {
        self.query(feed, Query::Namespace(namespace))
    }

    /// How many Works this process has seen go from a namespace, even ones that no plan saw come.
    /// It subscribes to nothing.
    pub fn works_gone(self, feed: &Feed, namespace: &str) -> u64 {
        self.pass.store.departures(feed, namespace)
    }

    pub fn objects_tagged(self, feed: &Feed, tag: Tag<'_>) -> Result<Vec<Arc<Object>>, Unknown> {
        self.query(feed, Query::Tagged(fingerprint(tag)))
    }

    /// Whether there is anything under an index key. Only a no is subscribed to.
    pub fn has_tagged(self, feed: &Feed, tag: Tag<'_>) -> Result<bool, Unknown> {
        Ok(self.pass.store.has_tagged(feed, fingerprint(tag))
            || !self.objects_tagged(feed, tag)?.is_empty())
    }

    /// Says that the status of the objects that were read under an index key played no part in
    /// this plan, and could not have. A change of it then wakes nothing.
    pub fn disregard_status<T: Typed>(self, tag: Tag<'_>) {
        let topics = &mut self.pass.topics.borrow_mut();
        for feed in Feed::of::<T>() {
            (self.pass.store).narrow(self.pass.task, &feed, fingerprint(tag), topics);
        }
    }

    fn query(self, feed: &Feed, query: Query<'_>) -> Result<Vec<Arc<Object>>, Unknown> {
        let Pass {
            store,
            task,
            topics,
            ..
        } = self.pass;
        store.query(*task, feed, (query, self.facet), &mut topics.borrow_mut())
    }

    /// A hub object, if a watch that runs for another reason holds it. `None` proves nothing, and
    /// subscribes to nothing.
    pub fn if_watched(self, id: &flotilla_api::ObjectId) -> Option<Arc<Object>> {
        let topics = &mut self.pass.topics.borrow_mut();
        self.pass
            .store
            .query_if_watched(self.pass.task, (id, self.facet), topics)
    }

    /// Everything that a server serves.
    pub fn catalog(self, site: &Site) -> Result<Arc<Catalog>, Unknown> {
        self.catalog_part(site, None)
    }

    /// Exactly this version of a kind, if the server stores it.
    pub fn served(
        self,
        site: &Site,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Kind>, Unknown> {
        let group = group_of(api_version);
        let catalog = self.catalog_part(site, Some((group, kind)))?;
        let mut versions = catalog.versions(group, kind).iter();
        Ok(versions
            .find(|kind| kind.api_version() == api_version && catalog.is_stored(kind))
            .cloned())
    }

    pub(super) fn catalog_part(
        self,
        site: &Site,
        part: Option<(&str, &str)>,
    ) -> Result<Arc<Catalog>, Unknown> {
        let Pass {
            store,
            task,
            topics,
            ..
        } = self.pass;
        store.catalog(*task, site, part, &mut topics.borrow_mut())
    }

    /// Asks the server, not the cache. The first call gives [`Unknown::Pending`], and the planner
    /// runs again with the answer. It subscribes to nothing, and a write discards the answer.
    pub fn live(self, target: &Target) -> Result<Live, Unknown> {
        match self.answer(Read::Get(target.clone())) {
            Ok(mut found) => Ok(found.pop().map_or(Live::Absent, Live::Found)),
            Err(Unknown::Failed(failure)) => match failure.cause {
                Cause::NotFound | Cause::NamespaceMissing => Ok(Live::Absent),
                Cause::KindMissing => Ok(Live::KindMissing),
                _ => Err(failure.into()),
            },
            Err(pending) => Err(pending),
        }
    }

    /// A hub object as the server has it. A missing kind is unknown, not absent.
    pub fn live_get<T: Typed>(
        self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<T>>, Unknown> {
        match self.answer(Read::Get(Target::hub::<T>(namespace, name))) {
            Ok(mut found) => Ok(found.pop().map(|object| object.typed()).transpose()?),
            Err(Unknown::Failed(failure)) if failure.cause == Cause::NotFound => Ok(None),
            Err(unknown) => Err(unknown),
        }
    }

    /// The answer to any live read. Several that are asked for in one pass are made together.
    pub fn answer(self, read: Read) -> Result<Vec<Arc<Object>>, Unknown> {
        let answer = self.pass.answers.get(&read).cloned();
        self.pass.asked.borrow_mut().insert(read);
        Ok(answer.ok_or(Unknown::Pending)??)
    }

    /// The writes already tried since this key was woken, oldest first. One that failed is not
    /// tried again before a backoff, so a planner may ask for it again or report the failure.
    pub fn outcomes(self) -> &'a [Outcome] {
        self.pass.outcomes
    }
}

/// An undecodable object affects itself alone. It was logged when it arrived.
fn decodable<T: Typed>(objects: Vec<Arc<Object>>) -> Vec<Arc<T>> {
    objects
        .iter()
        .filter_map(|object| object.typed().ok())
        .collect()
}
