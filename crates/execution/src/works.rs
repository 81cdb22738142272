//! The controller of Works: brings each manifest to its member, then reports what is there.

use flotilla_api::{ObjectId, Work, keys, names};
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};
use jiff::Timestamp;
use serde::Deserialize;

use crate::diagnosis::Examination;
use crate::drift::Repairs;
use crate::member::{Member, cluster_of, is_anothers};
use crate::sync::{Copy, Step};
use crate::{disposal, report};

pub(crate) struct Works;

#[derive(Default, PartialEq)]
pub(crate) struct Recent {
    pub(crate) repairs: Repairs,
    /// When a change of the copy's status alone was last passed on.
    pub(crate) reported_at: Option<Timestamp>,
    pub(crate) examination: Option<Examination>,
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
        if cluster_of(&work, view)?.is_some_and(|cluster| is_anothers(&cluster, view)) {
            return Ok(Plan::idle());
        }
        let is_held = work
            .metadata
            .finalizers
            .iter()
            .flatten()
            .any(|name| name == keys::WORK_FINALIZER);
        match (work.is_terminating(), is_held) {
            (true, true) => disposal::plan(&work, view),
            (true, false) => Ok(Plan::idle()),
            (false, false) => Ok(Plan::of(hold(&work))),
            (false, true) => memo.with(|recent| deliver(&work, view, recent)),
        }
    }

    fn reaches_members(&self) -> bool {
        true
    }
}

/// Each member has its own workers, and the namespaces that it serves take turns.
fn lane(work: &Object) -> Lane {
    #[derive(Deserialize)]
    struct Header {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        flotilla: flotilla_api::Origin,
    }
    let tenant = work
        .decode::<Header>()
        .map(|work| work.spec.flotilla.template.namespace);
    let cluster = names::cluster_of(work.namespace()).unwrap_or_default();
    Lane {
        tenant: tenant.unwrap_or_default().into(),
        ..Lane::pool(cluster)
    }
}

fn hold(work: &Work) -> Option<Write> {
    let mut held = work.clone();
    held.metadata
        .finalizers
        .get_or_insert_default()
        .push(keys::WORK_FINALIZER.to_owned());
    Write::update(work, &held)
}

fn deliver(work: &Work, view: View<'_>, recent: &mut Recent) -> Result<Plan, Unknown> {
    let member = match Member::of(work, view)? {
        Ok(member) => member,
        Err(wait) => return Ok(report::out_of_reach(work, &wait, view.now())),
    };
    let mut writes = Vec::new();
    let mut states = Vec::new();
    for (ordinal, manifest) in work.spec.workload.manifests.iter().enumerate() {
        match (Copy {
            work,
            member: &member,
            manifest,
            ordinal,
            view,
        })
        .step(&mut recent.repairs)?
        {
            Step::Write(write) => writes.push(*write),
            Step::Rest(state) => states.push(state),
        }
    }
    if writes.is_empty() {
        report::plan(work, &states, view, recent)
    } else {
        Ok(Plan::of(writes))
    }
}
