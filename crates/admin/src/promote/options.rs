//! What a promotion is told.

use crate::hub::Kubeconfig;
use crate::kinds::ObjectName;

#[derive(Clone, Debug)]
pub struct Options {
    pub object: ObjectName,
    pub namespace: String,
    /// The cluster that the object runs in.
    pub cluster: String,
    /// For the member. Without one, the hub's own credentials are used.
    pub kubeconfig: Option<Kubeconfig>,
    /// Also promote what the object refers to.
    pub dependencies: bool,
    /// Unless given, the object's name and a hash.
    pub policy_name: Option<String>,
}
