//! The controller of Works: brings each manifest to its member, then reports what is there.

use flotilla_api::{Cluster, ObjectId, Work, keys, names};
use flotilla_runtime::{Controller, Feed, Lane, Memo, News, Object, Plan, Unknown, View, Write};

use crate::markers::Stamp;
use crate::member::{Member, cluster_of};
use crate::reach::is_left_to_another_process;
use crate::report::Recent;
use crate::sync::{self, Delivery, State, Step, baseline};
use crate::{deletion, lost_report, report, successor};

pub(crate) struct Works;

#[derive(Default, PartialEq)]
struct Memory {
    recent: Recent,
    unreported: Option<Box<Unreported>>,
}

/// What a report that waits for a burst is to say of its copies. Without it, each would be read and
/// compared again.
#[derive(PartialEq)]
struct Unreported {
    of: Stamp,
    baselines: Vec<String>,
}

impl Controller for Works {
    fn name(&self) -> &'static str {
        "execution"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Work>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        feed.kind.is::<Work>().then(|| (object.id(), lane(object)))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let Some(work) = view.get::<Work>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        let cluster = cluster_of(&work, view)?;
        if cluster.is_some_and(|cluster| is_left_to_another_process(&cluster, view)) {
            return Ok(Plan::idle());
        }
        let mut finalizers = work.metadata.finalizers.iter().flatten();
        let has_finalizer = finalizers.any(|name| name == keys::WORK_FINALIZER);
        match (work.is_terminating(), has_finalizer) {
            (true, true) if is_ahead_of_its_cluster(&work, view)? => Ok(Plan::idle()),
            (true, true) => deletion::plan(&work, view),
            (true, false) => Ok(Plan::idle()),
            (false, false) => Ok(Plan::of(add_finalizer(&work))),
            (false, true) => memo.with(|memory| deliver(&work, view, memory)),
        }
    }

    fn reaches_members(&self) -> bool {
        true
    }
}

/// The hub deletes a Pull cluster's Works just after the Cluster, and an agent may see them go
/// first. It would then delete or abandon copies that are to be released.
fn is_ahead_of_its_cluster(work: &Work, view: View<'_>) -> Result<bool, Unknown> {
    let is_approved = work.removal().is_some_and(|mark| mark.approved.is_some());
    let Some(name) = view.agent().filter(|_| !is_approved) else {
        return Ok(false);
    };
    let is_leaving = |cluster: &Cluster| cluster.metadata.deletion_timestamp.is_some();
    if cluster_of(work, view)?.is_none_or(|cached| is_leaving(&cached)) {
        return Ok(false);
    }
    let live = view.live_get::<Cluster>("", name)?;
    Ok(live.is_none_or(|live| is_leaving(&live)))
}

/// Each member has its own workers, and the namespaces that it serves take turns.
fn lane(work: &Object) -> Lane {
    let template = (work.typed::<Work>().ok()).and_then(|work| Some(work.origin()?.template.id()));
    let cluster = names::cluster_of(work.namespace());
    Lane {
        pool: cluster.unwrap_or_default().into(),
        ..template.as_ref().map(Lane::of).unwrap_or_default()
    }
}

fn add_finalizer(work: &Work) -> Option<Write> {
    let mut held = work.clone();
    let finalizers = held.metadata.finalizers.get_or_insert_default();
    finalizers.push(keys::WORK_FINALIZER.to_owned());
    Write::update(work, &held)
}

fn deliver(work: &Work, view: View<'_>, memory: &mut Memory) -> Result<Plan, Unknown> {
    let recent = &mut memory.recent;
    if let Some(write) = lost_report::restore(work) {
        return Ok(Plan::of([write]));
    }
    let member = match Member::of(work, view)? {
        Ok(member) => member,
        Err(wait) => return Ok(report::out_of_reach(work, &wait, view.now())),
    };
    if let Some(write) = successor::next(work, &member, view)? {
        return Ok(Plan::of([write]));
    }
    let unreported = (memory.unreported.take()).filter(|it| it.of == Stamp::of(work));
    let baselines = unreported.as_ref().map_or(&[][..], |it| &it.baselines);
    let mut writes = Vec::new();
    let mut states = Vec::new();
    for (ordinal, manifest) in work.spec.workload.manifests.iter().enumerate() {
        let delivery = Delivery {
            work,
            member: &member,
            manifest,
            ordinal,
            unreported: baselines.get(ordinal).map(String::as_str),
            view,
        };
        match sync::step(delivery, &mut recent.repairs)? {
            Step::Write(write) => writes.push(*write),
            Step::Rest(state) => states.push(state),
        }
    }
    if !writes.is_empty() {
        return Ok(Plan::of(writes));
    }
    let in_sync = states.iter().map(|state| match state {
        State::InSync(copy) => baseline(work, copy),
        _ => None,
    });
    if view.is_in_a_burst()
        && let Some(baselines) = in_sync.collect()
        && !report::is_awaited(work, &states, view)?
        && !view.may_report(News::Routine)
    {
        let of = Stamp::of(work);
        memory.unreported = Some(Unreported { of, baselines }.into());
        return Ok(Plan::idle());
    }
    report::plan(work, &states, view, recent)
}

#[cfg(test)]
mod tests {
    use flotilla_model::Model;
    use flotilla_runtime::{Action, Site, Typed};
    use serde_json::json;

    use super::*;

    /// Where the first write for a Work goes, when the hub or the agent of its cluster plans it.
    fn check(is_agent: bool, mode: &str, ready: &str, is_deleted: bool) -> &'static str {
        let deleted = is_deleted.then_some("2020-01-01T00:00:00Z");
        let ready = json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}});
        let mut model = Model::default();
        model.agent = is_agent.then(|| "a".to_owned());
        model.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
            "metadata": {"name": "a", "deletionTimestamp": deleted},
            "spec": {"syncMode": mode}, "status": {"conditions": [ready]},
        }));
        model.put(json!({
            "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
            "metadata": {"namespace": "karmada-es-a", "name": "web", "finalizers": [keys::WORK_FINALIZER], "deletionTimestamp": deleted},
            "spec": {"workload": {"manifests": [manifest]}},
        }));
        let key = ObjectId::new("work.karmada.io", "Work", "karmada-es-a", "web");
        let plan = model.plan(Works, &key).unwrap();
        match plan
            .writes
            .first()
            .map(|write| (&write.target.site, &write.action))
        {
            None => "nothing",
            Some((Site::Member(_), _)) => "member",
            Some((_, Action::PatchStatus(_))) => "status",
            Some(_) => "let go",
        }
    }

    #[test]
    fn each_member_has_workers_of_its_own() {
        let pool_in = |namespace: &str| {
            let work = json!({"metadata": {"namespace": namespace, "name": "web"}, "spec": {}});
            let work = Object::whole(Work::kind_in(namespace), &work.to_string()).unwrap();
            let feed = Feed::hub(work.kind());
            Works.key_for(&feed, &work).unwrap().1.pool
        };
        assert_eq!(&*pool_in("karmada-es-a"), "a");
        assert_eq!(&*pool_in("karmada-es-b"), "b");
    }

    #[test]
    fn one_process_writes_to_a_member_and_the_hub_answers_for_an_agent_that_is_gone() {
        let (hub, agent) = (false, true);
        assert_eq!(check(hub, "Push", "True", false), "member");
        assert_eq!(check(agent, "Push", "True", false), "nothing");
        assert_eq!(check(agent, "Pull", "True", false), "member");
        assert_eq!(check(hub, "Pull", "True", false), "nothing");
        assert_eq!(check(hub, "Pull", "True", true), "nothing");
        assert_eq!(check(hub, "Pull", "Unknown", false), "status");
        assert_eq!(check(hub, "Pull", "Unknown", true), "let go");
    }
}
