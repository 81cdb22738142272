//! A planner's only window on the world. Every read through it is also a subscription.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{ObjectId, group_of};
use jiff::Timestamp;

use crate::caches::{Interest, Query, Reader};
use crate::index::fingerprint_of;
use crate::pacing::{Hold, Pacing};
use crate::{
    Answer, Caches, Catalog, Cause, Feed, Index, Kind, Load, News, Object, Outcome, Read, Site,
    Target, Typed, Unknown,
};

/// One run of a planner: what it is given, and what it has asked for.
pub(crate) struct Pass<'a> {
    pub(crate) caches: &'a Caches,
    pub(crate) started: Timestamp,
    pub(crate) agent: Option<&'a str>,
    pub(crate) now: Timestamp,
    pub(crate) load: Load,
    pub(crate) pacing: Pacing,
    pub(crate) answers: &'a BTreeMap<Read, Answer>,
    pub(crate) outcomes: &'a [Outcome],
    pub(crate) reader: RefCell<Reader>,
    /// The live reads that it consulted, answered or not.
    pub(crate) asked: RefCell<BTreeSet<Read>>,
    /// The most pressing news that it has asked about.
    pub(crate) news: Cell<Option<News>>,
    /// The last news that it asked to report, and what holds that back.
    pub(crate) report: Cell<Option<(News, Option<Hold>)>>,
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pass: &'a Pass<'a>,
    interest: Interest,
}

/// What the server itself says about an object.
#[derive(Clone, Debug)]
pub enum Live {
    Found(Arc<Object>),
    Absent,
    KindMissing,
}

impl<'a> View<'a> {
    pub(crate) fn new(pass: &'a Pass<'a>) -> Self {
        Self {
            pass,
            interest: Interest::Whole,
        }
    }

    /// A view whose reads are not woken by a change of status alone, but for
    /// [a part that counts as spec](crate::Conventions::status_in_spec), such as a cluster's readiness.
    pub fn spec(self) -> Self {
        Self {
            interest: Interest::Spec,
            ..self
        }
    }

    /// A view whose reads no change wakes, for a planner that sets its own time to look again.
    pub fn unwatched(self) -> Self {
        Self {
            interest: Interest::Nothing,
            ..self
        }
    }

    /// Whether a status with this news is due, by the one rule that [`News`] belongs to. If not,
    /// the plan must leave it out, and the planner runs again when it is. A pass writes one status,
    /// so the most pressing news that it has asked about counts.
    #[must_use]
    pub fn may_report(self, news: News) -> bool {
        let news = news.min(self.pass.news.get().unwrap_or(news));
        self.pass.news.set(Some(news));
        self.is_due(news)
    }

    /// Whether routine news would be due, which may spare the work of making a status. It does not
    /// count as news once [`View::may_report`] is asked.
    #[must_use]
    pub fn may_report_at_all(self) -> bool {
        self.is_due(News::Routine)
    }

    fn is_due(self, news: News) -> bool {
        let hold = self.pass.pacing.hold(news, self.pass.load, self.pass.now);
        self.pass.report.set(Some((news, hold)));
        hold.is_none()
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
        self.pass.started
    }

    /// The cluster whose agent this process is. `None` in the hub's own controller.
    pub fn agent(self) -> Option<&'a str> {
        self.pass.agent
    }

    /// A hub object. For a type with two scopes, an empty namespace means the cluster-scoped kind.
    pub fn get<T: Typed>(self, namespace: &str, name: &str) -> Result<Option<Arc<T>>, Unknown> {
        let found = self.object(&Feed::hub(T::kind_in(namespace)), namespace, name)?;
        Ok(found.map(|object| object.typed()).transpose()?)
    }

    /// Like [`View::get`], but it watches only that namespace.
    pub fn get_within<T: Typed>(
        self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<T>>, Unknown> {
        let found = self.object(&Feed::within::<T>(namespace), namespace, name)?;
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
    pub fn by_index<T: Typed>(self, key: impl Index) -> Result<Vec<Arc<T>>, Unknown> {
        let mut found = Vec::new();
        for feed in Feed::of::<T>() {
            found.extend(decodable(self.objects_by_index(&feed, key)?));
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

    /// Whether another of the hub's caches has had to list again since this one last heard from
    /// the hub. After a restore each goes back in time by itself, and this one may not have yet.
    pub fn may_be_outdated(self, feed: &Feed) -> bool {
        self.pass.caches.may_be_outdated(feed)
    }

    /// How many objects this process has seen go from a namespace, even ones that no plan saw
    /// come. Only some kinds are [counted](crate::Conventions::counts_deletions). It subscribes to
    /// nothing.
    pub fn deletions(self, feed: &Feed, namespace: &str) -> u64 {
        self.pass.caches.deletions(feed, namespace)
    }

    pub fn objects_by_index(
        self,
        feed: &Feed,
        key: impl Index,
    ) -> Result<Vec<Arc<Object>>, Unknown> {
        match self.pass.caches.index_key(feed, key) {
            Some(filed) => self.query(feed, Query::Indexed(filed)),
            None => Ok((self.objects(feed)?.into_iter().filter(|it| key.finds(it))).collect()),
        }
    }

    /// Whether there is anything under an index key. Only a no is subscribed to.
    pub fn has_by_index(self, feed: &Feed, key: impl Index) -> Result<bool, Unknown> {
        let caches = self.pass.caches;
        Ok(
            (caches.index_key(feed, key)).is_some_and(|filed| caches.has_indexed(feed, filed))
                || !self.objects_by_index(feed, key)?.is_empty(),
        )
    }

    /// Says that the status of the objects that were read under an index key played no part in
    /// this plan, and could not have. A change of it then wakes nothing.
    pub fn disregard_status<T: Typed>(self, key: impl Index) {
        let reader = &mut self.pass.reader.borrow_mut();
        for feed in Feed::of::<T>() {
            self.pass.caches.narrow(reader, &feed, fingerprint_of(key));
        }
    }

    fn query(self, feed: &Feed, query: Query<'_>) -> Result<Vec<Arc<Object>>, Unknown> {
        let reader = &mut self.pass.reader.borrow_mut();
        self.pass.caches.query(reader, feed, query, self.interest)
    }

    /// A hub object, if a watch that runs for another reason holds it. `None` proves nothing, and
    /// subscribes to nothing.
    pub fn if_watched(self, id: &ObjectId) -> Option<Arc<Object>> {
        let reader = &mut self.pass.reader.borrow_mut();
        self.pass.caches.query_if_watched(reader, id, self.interest)
    }

    /// Everything that a server serves.
    pub fn catalog(self, site: &Site) -> Result<Arc<Catalog>, Unknown> {
        let reader = &mut self.pass.reader.borrow_mut();
        self.pass.caches.catalog(reader, site, None)
    }

    /// The versions of a kind whose objects a server stores, the preferred one first.
    pub fn versions(self, site: &Site, group: &str, kind: &str) -> Result<Vec<Kind>, Unknown> {
        let reader = &mut self.pass.reader.borrow_mut();
        let catalog = (self.pass.caches).catalog(reader, site, Some((group, kind)))?;
        let all = catalog.versions(group, kind).iter();
        Ok(all.filter(|it| catalog.is_stored(it)).cloned().collect())
    }

    /// Exactly this version of a kind, if the server stores it.
    pub fn served(
        self,
        site: &Site,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Kind>, Unknown> {
        let all = self.versions(site, group_of(api_version), kind)?;
        Ok(all.into_iter().find(|it| it.api_version() == api_version))
    }

    /// Asks the server, not the cache. The first call gives [`Unknown::Pending`], and the planner
    /// runs again with the answer, which a write discards. No change of the object wakes the key.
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
    /// It subscribes to the hub's next list of that kind, after which a cache may never show an
    /// object that was found.
    pub fn answer(self, read: Read) -> Result<Vec<Arc<Object>>, Unknown> {
        if *read.site() == Site::Hub && self.interest != Interest::Nothing {
            let reader = &mut self.pass.reader.borrow_mut();
            (self.pass.caches).with_tasks(|tasks| reader.await_list(tasks, read.place().0));
        }
        let answer = self.pass.answers.get(&read).cloned();
        self.pass.asked.borrow_mut().insert(read);
        Ok(answer.ok_or(Unknown::Pending)??)
    }

    /// The writes already tried since this key was woken, oldest first. One that failed is not
    /// tried again before a backoff, so a planner may ask for it again or report the failure.
    pub fn outcomes(self) -> &'a [Outcome] {
        self.pass.outcomes
    }

    /// Those of the [`View::outcomes`] that are about one object.
    pub fn outcomes_of(self, target: &Target) -> impl DoubleEndedIterator<Item = &'a Outcome> {
        (self.pass.outcomes.iter()).filter(move |it| it.write.target == *target)
    }
}

/// An object that does not decode affects itself alone.
fn decodable<T: Typed>(objects: Vec<Arc<Object>>) -> Vec<Arc<T>> {
    objects
        .iter()
        .filter_map(|object| object.of_type())
        .collect()
}
