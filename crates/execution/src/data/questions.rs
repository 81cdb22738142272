//! Answers the gate's questions about data. One inventory serves all the copies of a namespace.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{Cluster, ObjectId, OwnerReference, Question, Removal, Work};
use flotilla_runtime::{
    Controller, Feed, Index, Indexer, Keys, Lane, Memo, Object, Plan, Read, Site, Target, Typed,
    Unknown, View, Write,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;

use super::inventory::{Data, Inventory, MemberReader, second_owner};
use crate::member::Member;
use crate::wait::POLL;

/// Data that holds a copy may be deleted by hand, which no watch tells of. So whatever wakes the
/// key, the sweep at the latest, has it looked for again, but at most this often.
const BETWEEN_LOOKS: SignedDuration = SignedDuration::from_mins(1);

/// Its keys have a cluster as their name, and the namespace of the copies there.
pub(crate) struct Questions;

type Asked = (Arc<Work>, Removal, Question);

/// The Works in this cluster whose copies are in this namespace, and have been asked about.
#[derive(Clone, Copy, Hash)]
struct AskedIn<'a> {
    cluster: &'a str,
    namespace: &'a str,
}

impl Index for AskedIn<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(work) = object.of_type::<Work>()
            && let Some(mark) = work.mark().filter(|_| work.origin().is_some())
            && mark.question.is_some()
            && mark.approved.is_none()
            && let Some((cluster, copy)) = work.cluster().zip(work.copy_id())
        {
            let namespace = &copy.namespace;
            keys.add(AskedIn { cluster, namespace });
        }
    }
}

impl Controller for Questions {
    fn name(&self) -> &'static str {
        "inventory"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Work>().collect()
    }

    fn key_for(&self, _: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let work = object.of_type::<Work>()?;
        work.mark()?.question?;
        let (cluster, namespace) = (work.cluster()?, work.copy_id()?.namespace);
        let lane = Lane {
            pool: cluster.into(),
            ..Lane::tenant(&namespace)
        };
        Some((ObjectId::new("", "Data", &namespace, cluster), lane))
    }

    fn indexes(&self) -> Vec<Indexer> {
        vec![Indexer::of::<AskedIn>()]
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let (cluster, namespace) = (&key.name, &key.namespace);
        let works = view.by_index::<Work>(AskedIn { cluster, namespace })?;
        let asked = |work: Arc<Work>| {
            let mark = work.mark()?;
            let question = mark.question.clone()?;
            Some((work, mark, question))
        };
        let mut asked: Vec<Asked> = works.into_iter().filter_map(asked).collect();
        if asked.is_empty() {
            return Ok(Plan::gone());
        }
        let Some(cluster) = view.spec().get::<Cluster>("", &key.name)? else {
            return Ok(Plan::idle());
        };
        let Ok(member) = Member::new(cluster, view)? else {
            return Ok(Plan::idle());
        };
        memo.with(|looked_at: &mut Option<Timestamp>| {
            let is_due = looked_at.is_none_or(|at| at + BETWEEN_LOOKS <= view.now());
            asked.retain(|(work, mark, _)| {
                work.answer_to(mark)
                    .is_none_or(|it| it.failure.is_some() || (is_due && !it.is_clear()))
            });
            if asked.is_empty() {
                return Ok(Plan::idle());
            }
            let is_open = (asked.iter()).any(|(work, mark, _)| work.answer_to(mark).is_none());
            if (view.outcomes().iter()).any(|it| it.write.target.site == Site::Hub) {
                // It has answered some. Those that came since wait for its pace, and for more.
                let mut plan = Plan::idle();
                plan.recheck_at(view.now() + if is_open { SignedDuration::ZERO } else { POLL });
                return Ok(plan);
            }
            let plan = answer(&asked, &member, view)?;
            looked_at.replace(view.now());
            Ok(plan)
        })
    }

    /// In a mass deletion, the questions that come meanwhile share the next inventory.
    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn reaches_members(&self) -> bool {
        true
    }
}

fn answer(asked: &[Asked], member: &Member, view: View<'_>) -> Result<Plan, Unknown> {
    let reader = MemberReader {
        site: &member.site,
        catalog: &*view.catalog(&member.site)?,
        hub_id: &member.hub.id,
        read: &|read| view.answer(read),
    };
    let works: Vec<&Work> = asked.iter().map(|(work, ..)| &**work).collect();
    let inventory = Inventory::take(reader, &works)?;
    let found: Vec<_> = (asked.iter())
        .map(|(work, mark, _)| inventory.data_of(work, mark.replicas))
        .collect();
    let (mut plan, mut to_keep) = (Plan::idle(), BTreeMap::new());
    for ((work, _, question), data) in asked.iter().zip(found) {
        let mut data = data?;
        if question.keeps_data && !data.lost.is_empty() && data.failure.is_none() {
            data.failure = obstacle_to_keeping(&data, member, view)?;
            if data.failure.is_none() {
                to_keep.append(&mut data.lost);
                continue;
            }
        }
        if data.failure.is_some() {
            plan.recheck_at(view.now() + POLL);
        }
        let mut after = (**work).clone();
        let report = after.status.get_or_insert_default();
        report.flotilla.get_or_insert_default().data = Some(data.report(&question.id));
        plan.writes.extend(Write::status(&**work, &after));
    }
    let keeps: Vec<_> = (to_keep.values())
        .map(|object| keep(object, member, view))
        .collect();
    for write in keeps {
        plan.writes.extend(write?);
    }
    Ok(plan)
}

fn obstacle_to_keeping(
    data: &Data,
    member: &Member,
    view: View<'_>,
) -> Result<Option<String>, Unknown> {
    if let Some(wait) = member.why_not_writable(view)? {
        return Ok(Some(wait.to_string()));
    }
    Ok(view.outcomes().iter().find_map(|outcome| {
        let (id, failure) = (outcome.write.target.id(), outcome.result.as_ref().err()?);
        (data.lost.contains_key(&id) && !failure.is_routine())
            .then(|| format!("{id} cannot be made to outlive it: {failure}"))
    }))
}

/// Makes an object outlive its owners.
fn keep(object: &Object, member: &Member, view: View<'_>) -> Result<Option<Write>, Unknown> {
    let (site, namespaces) = (&member.site, Namespace::kind_in(""));
    let at = Target::new(site.clone(), namespaces, "", second_owner(object));
    let namespace = view.answer(Read::Get(at))?.pop().ok_or(Unknown::Pending)?;
    let before = object.meta();
    let mut after = before.clone();
    let owners = after.owner_references.get_or_insert_default();
    owners.push(OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Namespace".to_owned(),
        name: namespace.name().to_owned(),
        uid: namespace.uid().to_string(),
        ..OwnerReference::default()
    });
    let why = format!("made {} outlive the copy that owns it", object.target(site));
    Ok(Write::metadata(site, object, &before, &after).map(|write| write.because(why)))
}
