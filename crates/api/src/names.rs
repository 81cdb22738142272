//! The names of generated objects, which are Karmada's wherever its rule gives a legal one.

use crate::{ObjectId, digest, keys};

/// Holds the hub's identity and its leases.
pub const SYSTEM_NAMESPACE: &str = "karmada-system";
/// Holds the credentials of members.
pub const CLUSTER_NAMESPACE: &str = "karmada-cluster";
pub const EXECUTION_PREFIX: &str = "karmada-es-";
/// The hub's user that is given the controller's role.
pub const CONTROLLER_USER: &str = "system:flotilla-controller";
/// The service account of a Pull cluster's agent, in that cluster's execution namespace.
pub const AGENT_ACCOUNT: &str = "flotilla-agent";
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// What `flotilla controller --controllers` chooses from.
pub const ROLES: [&str; 6] = [
    "detector",
    "scheduler",
    "binding",
    "execution",
    "status",
    "cluster",
];
const ALL_ROLES_LEASE: &str = "flotilla-controller";

pub(crate) const MAX_CLUSTER_NAME: usize = 48;
const MAX_NAME: usize = 253;
const FALLBACK_HASH: usize = 16;

/// The Lease of the process that runs these roles, given in the order of [`ROLES`].
pub fn lease(roles: &[&str]) -> String {
    match roles == ROLES {
        true => ALL_ROLES_LEASE.to_owned(),
        false => format!("flotilla-{}", roles.join("-")),
    }
}

/// The roles that the holder of a Lease runs: none, if it is no controller's.
pub fn roles_of_lease(name: &str) -> Vec<&'static str> {
    if name == ALL_ROLES_LEASE {
        return ROLES.to_vec();
    }
    let words = name
        .strip_prefix("flotilla-")
        .unwrap_or_default()
        .split('-');
    let roles = words.map(|word| ROLES.into_iter().find(|role| *role == word));
    roles.collect::<Option<_>>().unwrap_or_default()
}

/// The namespace that holds a cluster's Works.
pub fn execution_namespace(cluster: &str) -> String {
    format!("{EXECUTION_PREFIX}{cluster}")
}

/// The cluster whose execution namespace this is.
pub fn cluster_of(namespace: &str) -> Option<&str> {
    namespace
        .strip_prefix(EXECUTION_PREFIX)
        .filter(|cluster| !cluster.is_empty())
}

/// Whether the namespace holds Flotilla's own objects, which are never propagated.
pub fn is_reserved_namespace(namespace: &str) -> bool {
    namespace == SYSTEM_NAMESPACE
        || namespace == CLUSTER_NAMESPACE
        || namespace.starts_with(EXECUTION_PREFIX)
}

/// The usual name of a template's binding.
pub fn binding(template: &ObjectId) -> String {
    let name = format!("{}-{}", stem(template), template.kind.to_lowercase());
    if is_subdomain(&name) {
        name
    } else {
        binding_fallback(template)
    }
}

/// The usual name of a template's Work, in any execution namespace.
pub fn work(template: &ObjectId) -> String {
    let stem = stem(template);
    let hashed = match template.namespace.as_str() {
        "" => format!("{stem}-{}", template.kind),
        namespace => format!("{namespace}-{stem}-{}", template.kind),
    };
    let name = format!("{stem}-{}", short_hash(&hashed.to_lowercase()));
    if is_subdomain(&name) {
        name
    } else {
        work_fallback(template)
    }
}

/// The name of a binding whose usual name is illegal, or taken by another object's.
pub fn binding_fallback(template: &ObjectId) -> String {
    fallback(&format!("{}-{}", template.name, template.kind), template)
}

/// The name of a Work whose usual name is illegal, or taken by another object's.
pub fn work_fallback(template: &ObjectId) -> String {
    fallback(&template.name, template)
}

/// The key of the label that a dependency's binding carries for one parent binding.
pub fn depended_by_label(namespace: &str, parent_binding: &str) -> String {
    let hash = short_hash(&format!("{namespace}/{parent_binding}"));
    format!("{}{hash}", keys::DEPENDED_BY_PREFIX)
}

/// The name of the policy that promoting an object creates.
pub fn promoted_policy(object: &ObjectId, version: &str) -> String {
    let ObjectId {
        group,
        kind,
        namespace,
        ..
    } = object;
    let hash = short_hash(&format!("{namespace}{group}/{version}, Kind={kind}"));
    let name = format!("{}-{hash}", stem(object));
    if is_subdomain(&name) {
        name
    } else {
        fallback(&object.name, object)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a valid cluster name: use 1 to {MAX_CLUSTER_NAME} lower-case letters, digits \
     and '-', starting and ending with a letter or digit"
)]
pub struct InvalidClusterName(String);

pub fn validate_cluster_name(name: &str) -> Result<(), InvalidClusterName> {
    if name.len() <= MAX_CLUSTER_NAME && is_dns_part(name) {
        Ok(())
    } else {
        Err(InvalidClusterName(name.to_owned()))
    }
}

/// The 32-bit FNV-1a hash.
pub fn fnv1a(bytes: impl AsRef<[u8]>) -> u32 {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    bytes.as_ref().iter().fold(0x811c_9dc5, step)
}

/// Whether an object of most kinds may have this name.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_NAME && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !part.is_empty() && !part.starts_with('-') && !part.ends_with('-') && part.bytes().all(legal)
}

fn stem(object: &ObjectId) -> String {
    object.name.to_lowercase().replace(':', ".")
}

fn short_hash(text: &str) -> String {
    let recode = |digit: u8| char::from(b"456789bcdf"[usize::from(digit - b'0')]);
    fnv1a(text).to_string().bytes().map(recode).collect()
}

fn fallback(readable: &str, id: &ObjectId) -> String {
    let mut hash = digest(&[&id.group, &id.kind, &id.namespace, &id.name]);
    hash.truncate(FALLBACK_HASH);
    let legal = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let prefix: String = readable
        .chars()
        .map(legal)
        .take(MAX_NAME - FALLBACK_HASH - 1)
        .collect();
    match prefix.trim_matches('-') {
        "" => hash,
        prefix => format!("{prefix}-{hash}"),
    }
}
