//! The writes that simulated nodes make.

use std::sync::Arc;

use flotilla_api::Time;
use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, Pod,
};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::kubelet::{self, PodState};

pub(super) const PROVISIONER: &str = "sandbox.flotilla.dev";

#[derive(Debug)]
pub(super) enum Action {
    Bind(Arc<Pod>, String),
    Report(Arc<Pod>, PodState),
    Remove(Arc<Pod>),
    Provision(Arc<PersistentVolumeClaim>),
    Reclaim(Arc<PersistentVolume>),
}

impl Action {
    pub(super) async fn perform(&self, client: &Client) -> kube::Result<()> {
        let pods = |pod: &Pod| {
            Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
        };
        let volumes = Api::<PersistentVolume>::all(client.clone());
        let post = PostParams::default();
        match self {
            Self::Bind(pod, node) => {
                let name = pod.name_any();
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"name": name, "uid": pod.uid()},
                    "target": {"kind": "Node", "name": node},
                });
                pods(pod)
                    .create_subresource::<_, Value>("binding", &name, &post, &binding)
                    .await
                    .map(drop)
            }
            Self::Report(pod, state) => {
                let patch = Patch::Merge(json!({
                    "metadata": {"resourceVersion": pod.resource_version()},
                    "status": kubelet::status(pod, *state, &Time(Timestamp::now())),
                }));
                pods(pod)
                    .patch_status(&pod.name_any(), &PatchParams::default(), &patch)
                    .await
                    .map(drop)
            }
            Self::Remove(pod) => pods(pod)
                .delete(&pod.name_any(), &at_once(pod.uid()))
                .await
                .map(drop),
            Self::Provision(claim) => match volumes.create(&post, &volume_for(claim)).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                created => created.map(drop),
            },
            Self::Reclaim(volume) => volumes
                .delete(&volume.name_any(), &at_once(volume.uid()))
                .await
                .map(drop),
        }
    }
}

fn at_once(uid: Option<String>) -> DeleteParams {
    DeleteParams::default()
        .grace_period(0)
        .preconditions(Preconditions {
            uid,
            resource_version: None,
        })
}

/// A volume that is reserved for `claim`. The real controller then binds the two.
fn volume_for(claim: &PersistentVolumeClaim) -> PersistentVolume {
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let wanted = claim.spec.clone().unwrap_or_default();
    let provisioned_by = ("pv.kubernetes.io/provisioned-by".into(), PROVISIONER.into());
    PersistentVolume {
        metadata: ObjectMeta {
            name: Some(name.clone()),
            annotations: Some([provisioned_by].into()),
            ..Default::default()
        },
        spec: Some(PersistentVolumeSpec {
            claim_ref: Some(claim.object_ref(&())),
            capacity: wanted.resources.and_then(|resources| resources.requests),
            access_modes: wanted.access_modes,
            storage_class_name: wanted.storage_class_name,
            volume_mode: wanted.volume_mode,
            persistent_volume_reclaim_policy: Some("Delete".into()),
            csi: Some(CSIPersistentVolumeSource {
                driver: PROVISIONER.into(),
                volume_handle: name,
                ..Default::default()
            }),
            ..Default::default()
        }),
        status: None,
    }
}
