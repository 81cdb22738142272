//! Where the objects of a history are.

use flotilla_api::{Cluster, OverridePolicy, PropagationPolicy, ResourceBinding, Work, names};
use flotilla_runtime::{Kind, Site, Target, Typed};

use crate::setup::{CLUSTERS, Setup, Workload};

pub(crate) const NAMESPACE: &str = "default";
pub(crate) const NAME: &str = "web";
/// With `web` and its dependency they are over half of a cluster's copies.
pub(crate) const NEIGHBOURS: usize = 5;
/// The neighbours' policy selects these by a label. Users take it off the first.
pub(crate) const NEIGHBOURS_CLUSTERS: [usize; 2] = [0, 2];
pub(crate) const JOB_CLUSTER: usize = 1;

/// One template, and what Flotilla makes of it in each cluster.
pub(crate) struct Placed {
    pub(crate) template: Target,
    pub(crate) binding: Target,
    pub(crate) works: [Target; 3],
    pub(crate) copies: [Target; 3],
}

pub(crate) struct Objects {
    pub(crate) web: Placed,
    pub(crate) dependency: Placed,
    pub(crate) neighbours: Vec<Placed>,
    pub(crate) job: Option<Placed>,
    pub(crate) policy: Target,
    /// A policy for every object of the workload's kind, which sends no dependencies.
    pub(crate) broad_policy: Target,
    pub(crate) override_policy: Target,
    pub(crate) clusters: [Target; 3],
    pub(crate) claim_kind: Kind,
}

impl Placed {
    fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        let template = Target::new(Site::Hub, kind, namespace, name);
        let work = |cluster| {
            let home = names::execution_namespace(cluster);
            Target::hub::<Work>(&home, &names::work(&template.id()))
        };
        Self {
            binding: Target::hub::<ResourceBinding>(namespace, &names::binding(&template.id())),
            works: CLUSTERS.map(work),
            copies: CLUSTERS.map(|it| Target::new(Site::member(it), kind, namespace, name)),
            template,
        }
    }

    pub(crate) fn cluster_of_copy(&self, target: &Target) -> Option<usize> {
        self.copies.iter().position(|it| it == target)
    }
}

impl Objects {
    pub(crate) fn of(setup: &Setup) -> Self {
        let kind = |api_version, name, plural| Kind::new(api_version, name, plural, true);
        let deployment = kind("apps/v1", "Deployment", "deployments");
        let workload = match setup.workload {
            Workload::Deployment => deployment.clone(),
            Workload::StatefulSet => kind("apps/v1", "StatefulSet", "statefulsets"),
            Workload::Scripted => kind("example.com/v1", "Pool", "pools"),
        };
        let neighbours = (0..NEIGHBOURS).filter(|_| setup.has_neighbours);
        let neighbour = |index| Placed::new(&deployment, "shop", &format!("n{index}"));
        let job = || Placed::new(&kind("batch/v1", "Job", "jobs"), NAMESPACE, "report");
        Self {
            web: Placed::new(&workload, NAMESPACE, NAME),
            dependency: Placed::new(&kind("v1", "ConfigMap", "configmaps"), NAMESPACE, NAME),
            neighbours: neighbours.map(neighbour).collect(),
            job: setup.has_a_job.then(job),
            policy: Target::hub::<PropagationPolicy>(NAMESPACE, NAME),
            broad_policy: Target::hub::<PropagationPolicy>(NAMESPACE, "broad"),
            override_policy: Target::hub::<OverridePolicy>(NAMESPACE, NAME),
            clusters: CLUSTERS.map(|name| Target::hub::<Cluster>("", name)),
            claim_kind: kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        }
    }

    /// All that run pods.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = &Placed> {
        [&self.web]
            .into_iter()
            .chain(&self.neighbours)
            .chain(&self.job)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Placed> {
        self.workloads().chain([&self.dependency])
    }

    pub(crate) fn claim(&self, cluster: usize, ordinal: usize) -> Target {
        let (site, name) = (
            Site::member(CLUSTERS[cluster]),
            format!("data-{NAME}-{ordinal}"),
        );
        Target::new(site, &self.claim_kind, NAMESPACE, &name)
    }
}

pub(crate) fn works_kind() -> &'static Kind {
    Work::kind_in(NAMESPACE)
}

pub(crate) fn cluster_at(site: &Site) -> Option<usize> {
    let Site::Member(name) = site else {
        return None;
    };
    CLUSTERS.iter().position(|known| *known == &**name)
}
