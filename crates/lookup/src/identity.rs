//! Who this hub is, and whether it is paused.

use flotilla_api::{Uid, names};
use flotilla_runtime::{Cause, Failure, Feed, Typed, Unknown, View};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

#[derive(Clone, Debug, PartialEq)]
pub struct Hub {
    /// Names the hub on its copies. It survives a restore.
    pub id: String,
    /// The UID of `kube-system`. It changes when objects are restored into a new API server.
    /// Empty in an agent, which may not read it and decides nothing by it.
    pub api_server_uid: Uid,
    /// Whether writes to members are stopped.
    pub paused: bool,
}

impl Hub {
    /// The namespace and name of the ConfigMap that holds the keys below.
    pub const NAMESPACE: &str = names::SYSTEM_NAMESPACE;
    pub const NAME: &str = "flotilla-hub";
    pub const ID_KEY: &str = "id";
    pub const PAUSED_KEY: &str = "paused";
    /// The UID of `kube-system` in the API server that last held the ConfigMap.
    pub const API_SERVER_KEY: &str = "apiServer";
}

pub fn hub(view: View<'_>) -> Result<Hub, Unknown> {
    let settings = view.get_within::<ConfigMap>(Hub::NAMESPACE, Hub::NAME)?;
    let setting = |key| settings.as_ref()?.data.as_ref()?.get(key);
    let system = match view.agent() {
        Some(_) => Some(Uid::default()),
        None => view
            .spec()
            .object(&Feed::hub(Namespace::kind_in("")), "", "kube-system")?
            .map(|system| system.uid().clone()),
    };
    let (Some(id), Some(api_server_uid)) = (setting(Hub::ID_KEY), system) else {
        let message = "the hub has no ID in ConfigMap karmada-system/flotilla-hub: run `flotilla init --hub-id ID` with the ID that its copies carry";
        return Err(Failure::new(Cause::Other, message).into());
    };
    let has_moved = view.agent().is_none()
        && setting(Hub::API_SERVER_KEY).is_some_and(|uid| uid != api_server_uid.as_str());
    let paused = has_moved || setting(Hub::PAUSED_KEY).is_some_and(|value| value == "true");
    Ok(Hub {
        id: id.clone(),
        api_server_uid,
        paused,
    })
}
