//! The URL paths of objects. Whatever a name holds, it stays one segment.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Cause, Failure, Kind, Target};

/// The path of a kind's objects, in one namespace or, given none, in all.
pub(crate) fn collection(kind: &Kind, namespace: &str) -> Result<String, Failure> {
    let mut path = String::from(match kind.group() {
        "" => "/api",
        _ => "/apis",
    });
    for part in kind.api_version().split('/') {
        push_segment(&mut path, part)?;
    }
    if kind.is_namespaced() && !namespace.is_empty() {
        path.push_str("/namespaces");
        push_segment(&mut path, namespace)?;
    }
    push_segment(&mut path, kind.plural())?;
    Ok(path)
}

pub(crate) fn object(target: &Target) -> Result<String, Failure> {
    let mut path = collection(&target.kind, &target.namespace)?;
    push_segment(&mut path, &target.name)?;
    Ok(path)
}

/// Servers decode a path before they split it, so no escape makes these part of a name.
fn push_segment(path: &mut String, segment: &str) -> Result<(), Failure> {
    if matches!(segment, "" | "." | "..") || segment.contains('/') {
        let message = format!("{segment:?} is not a valid name");
        return Err(Failure::new(Cause::Invalid, message));
    }
    path.push('/');
    path.push_str(&escape(segment));
    Ok(())
}

pub(crate) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Site;

    fn path(name: &str) -> Result<String, Failure> {
        let roles = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        object(&Target::new(Site::Hub, &roles, "shop", name))
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(
            path("a:b?watch=1#c d").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fwatch%3D1%23c%20d"
        );
        for name in ["", ".", "..", "a/status"] {
            assert_eq!(path(name).unwrap_err().cause, Cause::Invalid, "{name:?}");
        }
    }

    #[test]
    fn an_object_without_a_namespace_is_of_the_cluster_scoped_twin() {
        let target = Target::hub::<flotilla_api::ResourceBinding>("", "x");
        assert_eq!(
            object(&target).unwrap(),
            "/apis/work.karmada.io/v1alpha2/clusterresourcebindings/x"
        );
    }
}
