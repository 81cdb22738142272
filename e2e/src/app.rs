//! A Deployment with a policy of the same name: the subject of most tests.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Fleet, Kubectl, condition, eventually};

/// Clusters by name, each with a weight or a share.
pub type Split<'a> = &'a [(&'a str, i64)];

#[derive(Clone)]
pub struct App<'a> {
    pub fleet: &'a Fleet,
    pub namespace: String,
    pub name: String,
}

impl<'a> App<'a> {
    /// Named `web`, in a new namespace. Nothing is applied yet.
    pub fn new(fleet: &'a Fleet, prefix: &str) -> Result<Self> {
        Ok(Self {
            fleet,
            namespace: fleet.namespace(prefix)?,
            name: "web".to_owned(),
        })
    }

    /// Applied with one replica for each unit of weight, and ready in every cluster.
    pub fn running(fleet: &'a Fleet, prefix: &str, weights: Split<'_>) -> Result<Self> {
        let app = Self::new(fleet, prefix)?;
        app.apply(&[
            app.policy(weights),
            app.deployment(weights.iter().map(|(_, weight)| weight).sum()),
        ])?;
        app.await_split(weights);
        Ok(app)
    }

    /// Another app in the same namespace.
    #[must_use]
    pub fn sibling(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    pub fn hub(&self) -> Kubectl<'a> {
        self.fleet.hub().ns(&self.namespace)
    }

    pub fn member(&self, cluster: &str) -> Kubectl<'a> {
        self.fleet.member(cluster).ns(&self.namespace)
    }

    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        self.hub()
            .apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
    }

    pub fn deployment(&self, replicas: i64) -> Value {
        let labels = json!({"app": self.name});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": self.name},
            "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod},
        })
    }

    /// Divides the Deployment over exactly these clusters.
    pub fn policy(&self, weights: Split<'_>) -> Value {
        self.policy_for("apps/v1", "Deployment", weights)
    }

    /// The same for the object of another kind that has the app's name.
    pub fn policy_for(&self, api_version: &str, kind: &str, weights: Split<'_>) -> Value {
        let names: Vec<_> = weights.iter().map(|(name, _)| name).collect();
        let rule = |(name, weight): &(&str, i64)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
        let rules: Vec<_> = weights.iter().map(rule).collect();
        json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": self.name},
            "spec": {
                "resourceSelectors": [{"apiVersion": api_version, "kind": kind, "name": self.name}],
                "placement": {
                    "clusterAffinity": {"clusterNames": names},
                    "replicaScheduling": {"weightPreference": {"staticWeightList": rules}},
                },
            },
        })
    }

    /// Changes the policy's clusters and weights, and nothing else in it.
    pub fn place(&self, weights: Split<'_>) -> Result<()> {
        self.edit_policy(json!({"placement": self.policy(weights)["spec"]["placement"]}))
    }

    pub fn edit_policy(&self, spec: Value) -> Result<()> {
        self.hub().patch("pp", &self.name, &json!({"spec": spec}))
    }

    pub fn scale(&self, replicas: i64) -> Result<()> {
        self.hub().scale("deploy", &self.name, replicas)
    }

    pub fn set_image(&self, image: &str) -> Result<()> {
        self.hub().set_image("deploy", &self.name, "app", image)
    }

    pub fn copy(&self, cluster: &str) -> Result<Value> {
        self.member(cluster).object("deploy", &self.name)
    }

    pub fn uid_in(&self, cluster: &str) -> Result<Value> {
        Ok(self.copy(cluster)?["metadata"]["uid"].take())
    }

    pub fn image_in(&self, cluster: &str) -> Result<Value> {
        Ok(self.copy(cluster)?["spec"]["template"]["spec"]["containers"][0]["image"].take())
    }

    pub fn binding(&self) -> Result<Value> {
        self.hub()
            .object("rb", &format!("{}-deployment", self.name))
    }

    /// The Works, of any kind, of the templates that have the app's name.
    pub fn works(&self) -> Result<Vec<Value>> {
        self.works_among(&self.fleet.hub())
    }

    /// That of the workload, where other kinds have its name too.
    pub fn work_in(&self, cluster: &str) -> Result<Value> {
        let works = self.works_among(&self.fleet.hub().ns(&format!("karmada-es-{cluster}")))?;
        let has_no_share = |work: &Value| work["spec"]["flotilla"]["share"].is_null();
        let work = works.into_iter().min_by_key(has_no_share);
        work.context("no Work there")
    }

    fn works_among(&self, hub: &Kubectl<'_>) -> Result<Vec<Value>> {
        let mut works = hub.list("works")?;
        works.retain(|work| {
            let template = &work["spec"]["flotilla"]["template"];
            template["namespace"].as_str().unwrap_or_default() == self.namespace
                && template["name"] == *self.name
        });
        Ok(works)
    }

    /// Fails unless exactly these clusters have a copy, each with that many replicas, all ready.
    pub fn has_split(&self, split: Split<'_>) -> Result<()> {
        for member in self.fleet.members() {
            let copy = member.ns(&self.namespace).get("deploy", &self.name)?;
            let found = copy.map(|copy| {
                [&copy["spec"]["replicas"], &copy["status"]["readyReplicas"]]
                    .map(|n| n.as_i64().unwrap_or(0))
            });
            let wanted = split
                .iter()
                .find(|(name, _)| *name == member.name())
                .map(|(_, share)| [*share; 2]);
            ensure!(
                found == wanted,
                "{} has [replicas, ready] {found:?} of {}, not {wanted:?}",
                member.name(),
                self.name
            );
        }
        Ok(())
    }

    #[track_caller]
    pub fn await_split(&self, split: Split<'_>) {
        eventually(&format!("the split is {split:?}"), || self.has_split(split));
    }

    /// Fails unless this is the split, and no Work has the mark that comes before every removal.
    pub fn stays_at(&self, split: Split<'_>) -> Result<()> {
        for work in self.works()? {
            let mark = &work["metadata"]["annotations"]["flotilla.dev/removal"];
            ensure!(mark.is_null(), "a copy of {} is to go: {mark}", self.name);
        }
        self.has_split(split)
    }

    /// Waits until a cluster's Work asks for these replicas, and says in these words why they have
    /// not been applied.
    #[track_caller]
    pub fn await_withheld(&self, cluster: &str, replicas: i64, words: &str) {
        eventually(
            &format!("{replicas} replicas are withheld from {cluster}"),
            || {
                let work = self.work_in(cluster)?;
                ensure!(work["spec"]["workload"]["manifests"][0]["spec"]["replicas"] == replicas);
                ensure!(
                    work["status"]["flotilla"]["observedGeneration"]
                        == work["metadata"]["generation"]
                );
                says(&work, "Applied", "False", words)
            },
        );
    }

    /// Fails while a copy, a Work or a binding of the Deployment is left.
    pub fn is_gone(&self) -> Result<()> {
        self.has_split(&[])?;
        ensure!(self.works()?.is_empty(), "a Work of {} is left", self.name);
        self.hub()
            .absent("rb", &format!("{}-deployment", self.name))
    }

    /// Waits for a condition of the binding with this status and these words in its message.
    #[track_caller]
    pub fn await_condition(&self, type_: &str, status: &str, words: &str) {
        eventually(&format!("{type_} is {status}"), || {
            says(&self.binding()?, type_, status, words)
        });
    }
}

/// Fails unless the object has this condition, with this status and these words in its message.
pub fn says(object: &Value, type_: &str, status: &str, words: &str) -> Result<()> {
    let found = condition(object, type_);
    let has_words = found["message"]
        .as_str()
        .is_some_and(|message| message.contains(words));
    ensure!(
        found["status"] == status && has_words,
        "no {type_}={status} with {words:?} in {}",
        object["status"]["conditions"]
    );
    Ok(())
}
