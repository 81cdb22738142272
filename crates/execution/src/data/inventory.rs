//! Finds the data in a member that depends on a copy: what the garbage collector would delete with
//! it, and the claims that its pods would leave behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{DataReport, ObjectId, OwnerReference, Work, keys};
use flotilla_interpreter::{
    ClaimOutcome, Json, claim_outcome, claim_outcome_of_renumbering, holds_data, may_hold_data,
    runs_pods,
};
use flotilla_runtime::{Catalog, Cause, Failure, Kind, Object, Read, Site, Target, Unknown};
use serde_json::Value;

use crate::diagnosis::Ask;
use crate::markers::Markers;

/// Kubernetes' own groups whose objects are settings, and store nothing.
const SETTINGS: [&str; 9] = [
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// A member, and how to read it. All reads that give [`Unknown::Pending`] are to be made together.
#[derive(Clone, Copy)]
pub struct MemberReader<'a> {
    pub site: &'a Site,
    pub catalog: &'a Catalog,
    pub hub_id: &'a str,
    pub read: Ask<'a>,
}

/// The metadata of all that one namespace holds or, for cluster-scoped copies, the whole member.
pub struct Inventory<'a> {
    member: MemberReader<'a>,
    objects: BTreeMap<ObjectId, Arc<Object>>,
    /// By the UID of their owner.
    dependents: BTreeMap<String, Vec<Dependent>>,
    unlisted: Vec<(&'a Kind, Failure)>,
}

#[derive(Clone)]
struct Dependent {
    object: Arc<Object>,
    /// Its owner's controller made it, and would make it again.
    is_controlled: bool,
}

/// What depends on one copy.
#[derive(Default)]
pub struct Data {
    pub(crate) lost: BTreeMap<ObjectId, Arc<Object>>,
    left: BTreeSet<ObjectId>,
    pub(crate) failure: Option<String>,
}

impl Data {
    pub fn report(&self, question: &str) -> DataReport {
        let name = |id: &ObjectId| format!("{} {}", id.kind, id.name);
        DataReport {
            question: question.to_owned(),
            lost: self.lost.keys().map(name).collect(),
            left: self.left.iter().map(name).collect(),
            failure: self.failure.clone(),
        }
    }

    fn add(&mut self, object: &Arc<Object>, outcome: ClaimOutcome) {
        let id = object.id();
        if outcome == ClaimOutcome::Deleted && !is_kept(object) {
            self.left.remove(&id);
            self.lost.insert(id, object.clone());
        } else if !self.lost.contains_key(&id) {
            self.left.insert(id);
        }
    }
}

impl<'a> Inventory<'a> {
    /// `works` have their copies in one namespace.
    pub fn take(member: MemberReader<'a>, works: &[&Work]) -> Result<Self, Unknown> {
        let copies: Vec<ObjectId> = works.iter().filter_map(|work| work.copy_id()).collect();
        let namespace = copies.first().map_or("", |id| &id.namespace);
        // Pods are most of a namespace, and tell something only of an operator's object.
        let needs_pods =
            copies.iter().any(is_short_lived) || works.iter().any(|work| is_custom(work));
        let kinds = member.catalog.stored().filter(|kind| {
            let id = ObjectId::new(kind.group(), kind.name(), "", "");
            (kind.is_namespaced() || namespace.is_empty())
                && kind.name() != "Event"
                && (needs_pods || !is_short_lived(&id))
                // The garbage collector passes over these too.
                && member.catalog.gaps().all(|gap| gap != kind.api_version())
        });
        let list = |kind: &Kind| (member.read)(Read::list(member.site, kind, namespace));
        // All are asked for before any answer is awaited.
        let answers: Vec<_> = kinds.map(|kind| (kind, list(kind))).collect();
        let (objects, dependents, unlisted) = Default::default();
        let mut inventory = Self {
            member,
            objects,
            dependents,
            unlisted,
        };
        for (kind, answer) in answers {
            match answer {
                Ok(objects) => objects.into_iter().for_each(|it| inventory.add(it)),
                Err(Unknown::Failed(failure)) if failure.cause == Cause::KindMissing => {}
                Err(Unknown::Failed(failure))
                    if !matches!(failure.cause, Cause::Unreachable | Cause::WrongCluster) =>
                {
                    inventory.unlisted.push((kind, failure));
                }
                Err(unknown) => return Err(unknown),
            }
        }
        Ok(inventory)
    }

    fn add(&mut self, object: Arc<Object>) {
        if object.is_terminating() {
            return;
        }
        for owner in object.meta().owner_references.into_iter().flatten() {
            let dependents = self.dependents.entry(owner.uid).or_default();
            dependents.push(Dependent {
                object: object.clone(),
                is_controlled: owner.controller == Some(true),
            });
        }
        self.objects.insert(object.id(), object);
    }

    /// What a Work's copy gives up by shrinking to `replicas` or, given none, by being deleted.
    pub fn data_of(&self, work: &Work, replicas: Option<i32>) -> Result<Data, Unknown> {
        let mut data = Data {
            failure: self.unlisted_kind(work),
            ..Data::default()
        };
        let (Some(id), Some(manifest)) = (work.copy_id(), work.manifest()) else {
            return Ok(data);
        };
        let copy = self.objects.get(&id);
        let report = work.report();
        // It is being adopted, and has more replicas than it is to have.
        let has_surplus = report.is_some_and(|it| it.surplus_replicas.is_some());
        let has_run = match copy {
            _ if replicas.is_some() && has_surplus => true,
            Some(copy) => Markers::of(copy).get(keys::HUB) == Some(self.member.hub_id),
            None => report.is_some_and(|it| !it.copy_uid.is_empty()),
        };
        if !has_run {
            return Ok(data);
        }
        let renumbered = work.mark().and_then(|it| it.first_ordinal).zip(replicas);
        self.add_claims(&mut data, manifest, |claim| match renumbered {
            Some(pods) => claim_outcome_of_renumbering(manifest, pods, claim),
            None => claim_outcome(manifest, replicas, claim),
        });
        // Kubernetes' own workloads give up nothing but pods and their claims when they shrink.
        let Some(copy) = copy.filter(|_| replicas.is_none() || is_custom(work)) else {
            return Ok(data);
        };
        let tree = self.descendants(copy);
        let mut workloads = Vec::new();
        for node in &tree[1..] {
            let id = node.object.id();
            let is_made_again = node.has_pods || (node.is_controlled && is_a_setting(&id));
            if holds_data(&id) || (replicas.is_none() && !is_made_again) {
                data.add(&node.object, ClaimOutcome::Deleted);
            }
            if runs_pods(&id) && !runs_pods(&tree[node.owner].object.id()) {
                workloads.push(node.object.target(self.member.site));
            }
        }
        for workload in self.whole(workloads, &mut data)? {
            // Which of its pods an operator stops is not known, so each may be the one.
            let outcome = |claim: &str| claim_outcome(&workload, replicas.map(|_| 0), claim);
            self.add_claims(&mut data, &workload, outcome);
        }
        Ok(data)
    }

    fn add_claims(
        &self,
        data: &mut Data,
        workload: &Value,
        outcome: impl Fn(&str) -> Option<ClaimOutcome>,
    ) {
        let first = ObjectId::new("", CLAIM, workload.text("/metadata/namespace"), "");
        let is_beside = |id: &ObjectId| id.is("", CLAIM) && id.namespace == first.namespace;
        let claims = self.objects.range(&first..);
        for (id, claim) in claims.take_while(|(id, _)| is_beside(id)) {
            if let Some(outcome) = outcome(&id.name) {
                data.add(claim, outcome);
            }
        }
    }

    fn whole(&self, targets: Vec<Target>, data: &mut Data) -> Result<Vec<Value>, Unknown> {
        let read = |target| (self.member.read)(Read::Get(target));
        let answers: Vec<_> = targets.into_iter().map(read).collect();
        let mut found = Vec::new();
        for answer in answers {
            match answer {
                Ok(objects) => found.extend(objects.iter().filter_map(|it| it.value().ok())),
                Err(Unknown::Failed(failure)) if failure.cause == Cause::NotFound => {}
                Err(Unknown::Failed(failure)) => data.failure = Some(failure.to_string()),
                Err(pending) => return Err(pending),
            }
        }
        Ok(found)
    }

    /// A kind that Flotilla may not list is none of its business, unless it is the claims of a
    /// copy that may have some. A deleted template takes along what it owns in any case.
    fn unlisted_kind(&self, work: &Work) -> Option<String> {
        let is_direct = work.mark().is_some_and(|mark| !mark.reason.is_indirect());
        let matters = |(kind, failure): &&(&Kind, Failure)| match failure.cause {
            Cause::Forbidden => kind.name() == CLAIM && may_hold_data(work),
            _ => kind.name() == CLAIM || !is_direct,
        };
        let (kind, failure) = self.unlisted.iter().find(matters)?;
        Some(format!("its {} cannot be listed: {failure}", kind.plural()))
    }

    /// The copy, and then all that it owns, each after its owner.
    fn descendants(&self, copy: &Arc<Object>) -> Vec<Node> {
        let node = |object: &Arc<Object>, owner, is_controlled| Node {
            has_pods: runs_pods(&object.id()),
            object: object.clone(),
            owner,
            is_controlled,
        };
        let (mut tree, mut seen) = (vec![node(copy, 0, false)], BTreeSet::from([copy.uid()]));
        let mut next = 0;
        while let Some(owner) = tree.get(next).map(|it| it.object.clone()) {
            let dependents = self.dependents.get(owner.uid().as_str());
            let lasting = dependents.filter(|_| !is_short_lived(&owner.id()));
            for it in lasting.into_iter().flatten() {
                if seen.insert(it.object.uid()) {
                    tree.push(node(&it.object, next, it.is_controlled));
                }
            }
            next += 1;
        }
        for at in (1..tree.len()).rev() {
            let owner = tree[at].owner;
            tree[owner].has_pods |= tree[at].has_pods;
        }
        tree
    }
}

const CLAIM: &str = "PersistentVolumeClaim";

struct Node {
    object: Arc<Object>,
    /// Its owner's place in the tree.
    owner: usize,
    is_controlled: bool,
    /// It or something that it owns runs pods, so it is part of what moves, and no data.
    has_pods: bool,
}

fn is_custom(work: &Work) -> bool {
    work.origin().is_some_and(|it| it.template.is_custom())
}

/// Any update of a workload replaces these, so what they own was never meant to last.
fn is_short_lived(id: &ObjectId) -> bool {
    id.is("", "Pod") || id.is("apps", "ReplicaSet")
}

fn is_a_setting(id: &ObjectId) -> bool {
    SETTINGS.contains(&id.group.as_str())
        || (id.group.is_empty() && ["Service", "ServiceAccount", "Endpoints"].contains(&&*id.kind))
}

/// The namespace that is made a second owner of an object that is to outlive its first. The
/// garbage collector deletes an object only when all its owners are gone.
pub(crate) fn second_owner(object: &Object) -> &str {
    match object.namespace() {
        "" => "kube-system",
        own => own,
    }
}

fn is_kept(object: &Object) -> bool {
    let is_keeper = |owner: &OwnerReference| {
        let id = ObjectId::versioned(&owner.api_version, &owner.kind, "", &owner.name);
        id.is_namespace() && id.name == second_owner(object)
    };
    (object.meta().owner_references.iter().flatten()).any(is_keeper)
}
