//! Carries out a Work's deletion: deletes its copy, releases it, or leaves it alone.
//!
//! Whether a copy is to go is decided by the gate in the `binding` crate, which marks the Work.

mod definition;
mod namespace;

use flotilla_api::{CustomResourceDefinition, Disposal, Reason, Removal, Work, group_of, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Action, Cause, Event, Failure, Feed, Kind, Live, Object, Plan, Propagation, Target, Unknown,
    View, Write,
};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::markers::{self, Markers};
use crate::member::{Member, cluster_of};
use crate::wait::{POLL, Wait};
use crate::{report, successor, sync};

/// What is left to do about one copy.
enum Next {
    Done,
    Write(Box<Write>),
    Wait(Wait),
}

pub(crate) fn plan(work: &Work, view: View<'_>) -> Result<Plan, Unknown> {
    let let_go = || Plan::of(Write::remove_finalizer(work, keys::WORK_FINALIZER));
    let Some(cluster) = cluster_of(work, view)? else {
        return Ok(let_go());
    };
    let cluster_is_leaving = cluster.metadata.deletion_timestamp.is_some();
    let mark = work.removal().filter(|mark| mark.approved.is_some());
    let disposal = match (mark.as_ref().and_then(|mark| mark.approved), work.origin()) {
        (Some(approved), _) => approved,
        (None, _) if cluster_is_leaving => Disposal::Release,
        // It could not be built again, and is all that keeps its successors waiting.
        (None, Some(_)) if work.removal().is_some() => {
            let member = Member::new(cluster, view)?.ok();
            let write = member.map(|member| successor::next(work, &member, view));
            return Ok(Plan::of(write.transpose()?.flatten()));
        }
        // The gate did not ask for this, so the copy goes on running and the Work is built again.
        (None, Some(_)) => return Ok(let_go()),
        (None, None) if work.spec.suspend_dispatching => {
            return Ok(report::out_of_reach(work, &Wait::Suspended, view.now()));
        }
        (None, None) if work.spec.preserve_resources_on_deletion => Disposal::Release,
        (None, None) => Disposal::Delete,
    };
    let steps = match Member::new(cluster, view)? {
        Ok(member) => Deletion {
            work,
            member: &member,
            mark: mark.as_ref(),
            disposal,
            view,
        }
        .steps(),
        Err(wait) => Ok(vec![Next::Wait(wait)]),
    };
    let steps = match steps {
        Err(Unknown::Failed(failure)) => vec![Next::Wait(Wait::Failed(failure))],
        steps => steps?,
    };

    let (mut writes, mut waits) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Next::Done => {}
            Next::Write(write) => writes.push(*write),
            Next::Wait(wait) => waits.push(wait),
        }
    }
    Ok(match waits.first() {
        _ if !writes.is_empty() => Plan::of(writes),
        // A cluster that is being let go holds nothing up. Its copies keep running.
        Some(wait) if !cluster_is_leaving => {
            let mut plan = report::out_of_reach(work, wait, view.now());
            plan.recheck = wait.needs_polling().then(|| view.now() + POLL);
            plan
        }
        _ => let_go(),
    })
}

#[derive(Clone, Copy)]
struct Deletion<'a> {
    work: &'a Work,
    member: &'a Member,
    mark: Option<&'a Removal>,
    disposal: Disposal,
    view: View<'a>,
}

impl Deletion<'_> {
    fn steps(self) -> Result<Vec<Next>, Unknown> {
        if let Some(wait) = self.member.why_not_writable(self.view)? {
            return Ok(vec![Next::Wait(wait)]);
        }
        let manifests = self.work.spec.workload.manifests.iter();
        manifests.map(|manifest| self.next(manifest)).collect()
    }

    fn next(self, manifest: &Value) -> Result<Next, Unknown> {
        let (work, view) = (self.work, self.view);
        let Some(target) = self.target(manifest)? else {
            return Ok(Next::Done);
        };
        let awaits_the_end = self.disposal == Disposal::DeleteAndWait;
        let last = view.outcomes_of(&target).next_back();
        match last.map(|last| (&last.write.action, &last.result)) {
            Some((Action::Apply(_) | Action::DryRun(_), _)) => {}
            Some((Action::Delete { .. }, Ok(_))) if !awaits_the_end => return Ok(Next::Done),
            Some((_, Err(failure)))
                if !matches!(failure.cause, Cause::Conflict | Cause::NotFound) =>
            {
                return Ok(Next::Wait(Wait::Failed(failure.clone())));
            }
            _ => {}
        }
        if awaits_the_end {
            let feed = Feed::copies(&target.site, &target.kind);
            view.object(&feed, &target.namespace, &target.name)?;
        }
        let Live::Found(copy) = view.live(&target)? else {
            return Ok(Next::Done);
        };
        let markers = Markers::of(&copy);
        if !self.is_the_copy(&markers) {
            return Ok(Next::Done);
        }
        if copy.is_terminating() {
            return Ok(if awaits_the_end {
                Next::Wait(Wait::Terminating(target))
            } else {
                Next::Done
            });
        }
        if let Some(wait) = sync::hub_behind(&markers, work, view)? {
            return Ok(Next::Wait(wait));
        }
        let write = self.write(&copy, &markers)?;
        self.confirm()?;
        Ok(write.map_or(Next::Done, |write| Next::Write(Box::new(write))))
    }

    /// Any served version reaches the object. `None` when the member cannot have it.
    fn target(self, manifest: &Value) -> Result<Option<Target>, Unknown> {
        let Some([api_version, kind, namespace, name]) = sync::identity(manifest) else {
            return Ok(None);
        };
        let catalog = self.view.catalog(&self.member.site)?;
        let group = group_of(api_version);
        if let Some(gap) = catalog.gaps().find(|gap| group_of(gap) == group)
            && catalog.versions(group, kind).is_empty()
        {
            let message = format!("discovery of {gap} fails in the member");
            return Err(Failure::new(Cause::Other, message).into());
        }
        // Discovery may be behind. If a copy was ever reported, it takes a live read to rule it out.
        let reported = self.work.status.iter().flat_map(|it| &it.manifest_statuses);
        let reported = (reported.map(|it| &it.identifier))
            .find(|it| (&*it.group, &*it.kind) == (group, kind) && !it.resource.is_empty())
            .map(|it| Kind::new(api_version, kind, &it.resource, !it.namespace.is_empty()));
        let served = catalog.versions(group, kind).first().or(reported.as_ref());
        Ok(served.map(|kind| Target::new(self.member.site.clone(), kind, namespace, name)))
    }

    /// A Work that adopted a copy for a new template may be deleted before it has applied that.
    fn is_the_copy(self, markers: &Markers) -> bool {
        let template = self.work.origin().map(|origin| &origin.template.uid);
        let template = self.mark.map(|mark| &mark.template_uid).or(template);
        let names_template =
            template.is_some_and(|uid| markers.get(keys::TEMPLATE_UID) == Some(uid.as_str()));
        markers.names_hub(&self.member.hub) && (names_template || markers.is_written_by(self.work))
    }

    /// The gate takes back its mark from a Work that is wanted again, and a Work with no mark may
    /// be terminating only because a CRD is. The cache may not show either yet.
    fn confirm(self) -> Result<(), Unknown> {
        let at = Target::of(self.work);
        let live = self.view.live_get::<Work>(&at.namespace, &at.name)?;
        let is_unchanged = live.is_some_and(|live| {
            live.metadata.uid == self.work.metadata.uid
                && live.is_terminating()
                && live.removal() == self.work.removal()
        });
        if is_unchanged && (self.mark.is_some() || lookup::is_installed_live(self.view)?) {
            Ok(())
        } else {
            Err(Unknown::Pending)
        }
    }

    fn write(self, copy: &Object, markers: &Markers) -> Result<Option<Write>, Unknown> {
        let (site, target) = (&self.member.site, copy.target(&self.member.site));
        let why = self.mark.map(|mark| mark.reason.to_string());
        let why = why.unwrap_or("its Work or its Cluster was deleted".to_owned());
        let for_now = || markers::release_for_now(site, copy, &self.member.hub.id);
        let release = |write: Option<Write>, why: &str| {
            let message = format!("released {target}, running: {why}");
            let event = Event::on(self.work, Reason::CopyReleased, &message);
            write.map(|write| write.because(message).with_event(event))
        };
        let propagation = match self.disposal {
            Disposal::Release if self.member.cluster.metadata.deletion_timestamp.is_some() => {
                return Ok(release(for_now(), &why));
            }
            Disposal::Release => return Ok(release(markers::release(site, copy), &why)),
            Disposal::Delete => Propagation::Background,
            Disposal::DeleteAndWait => Propagation::Foreground,
        };
        let reason_to_keep = if copy.kind().is::<Namespace>() {
            namespace::reason_to_keep(site, copy.name(), markers, self.view)?
        } else if copy.kind().is::<CustomResourceDefinition>() {
            definition::reason_to_keep(site, copy, self.view)?
        } else {
            None
        };
        if let Some(reason) = reason_to_keep {
            return Ok(release(for_now(), &reason));
        }
        let action = Action::Delete {
            uid: copy.uid().clone(),
            resource_version: None,
            propagation,
        };
        let why = format!("deleted {target}: {why}");
        Ok(Some(Write::new(target, action).because(why)))
    }
}
