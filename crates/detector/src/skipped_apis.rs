//! The kinds that are never propagated, and the syntax of `--skipped-propagating-apis`.

use std::str::FromStr;

use flotilla_api::names;
use flotilla_runtime::Kind;

/// Each of these with `.karmada.io` is a group of the control plane's own.
const OWN_GROUPS: [&str; 8] = [
    "apps",
    "autoscaling",
    "cluster",
    "config",
    "networking",
    "policy",
    "remedy",
    "work",
];

/// The control plane's own kinds, events and leases, and any that are listed besides. Each of those
/// is a group, an API version, or an API version and one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkippedApis(Vec<String>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} does not name an API: write GROUP, GROUP/VERSION, GROUP/VERSION/Kind1,Kind2 or \
     v1/Kind1,Kind2, and separate entries with ';'"
)]
pub struct InvalidApi(String);

impl SkippedApis {
    pub fn covers(&self, kind: &Kind) -> bool {
        let group = kind.group().strip_suffix(".karmada.io");
        let is_own = group.is_some_and(|group| OWN_GROUPS.contains(&group));
        let is_local = matches!(
            (kind.group(), kind.name()),
            ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _)
        );
        let is_named = |api: &String| {
            [kind.group(), kind.api_version()].contains(&api.as_str())
                || api.rsplit_once('/') == Some((kind.api_version(), kind.name()))
        };
        is_own || is_local || self.0.iter().any(is_named)
    }
}

fn parse(entry: &str) -> Option<Vec<String>> {
    let api_parts = if entry.starts_with("v1/") { 1 } else { 2 };
    let mut parts = entry.splitn(api_parts + 1, '/');
    if !parts.by_ref().take(api_parts).all(names::is_subdomain) {
        return None;
    }
    let Some(kinds) = parts.next() else {
        return Some(vec![entry.to_owned()]);
    };
    let prefix = entry.strip_suffix(kinds)?;
    let one = |kind: &str| {
        let kind = kind.strip_prefix(prefix).unwrap_or(kind);
        let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.chars().all(|c| c.is_ascii_alphanumeric());
        is_kind.then(|| format!("{prefix}{kind}"))
    };
    kinds.split(',').map(str::trim).map(one).collect()
}

impl FromStr for SkippedApis {
    type Err = InvalidApi;

    fn from_str(list: &str) -> Result<Self, InvalidApi> {
        let mut apis = Vec::new();
        for entry in list.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            apis.extend(parse(entry).ok_or_else(|| InvalidApi(entry.to_owned()))?);
        }
        Ok(Self(apis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_cover_groups_versions_and_kinds() {
        for (list, api_version, kind, covered) in [
            ("", "work.karmada.io/v1alpha1", "Work", true),
            ("", "v1", "Event", true),
            ("", "coordination.k8s.io/v1", "Lease", true),
            ("", "search.karmada.io/v1alpha1", "ResourceRegistry", false),
            ("apps", "apps/v1", "Deployment", true),
            ("apps/v2", "apps/v1", "Deployment", false),
            ("batch; apps/v1", "apps/v1", "Deployment", true),
            (
                "apps/v1/DaemonSet,Deployment",
                "apps/v1",
                "Deployment",
                true,
            ),
            ("apps/v1/DaemonSet", "apps/v1", "Deployment", false),
            ("v1/Node,v1/Pod", "v1", "Pod", true),
            ("v1/Node", "v1", "Pod", false),
        ] {
            let skipped: SkippedApis = list.parse().unwrap();
            let kind = Kind::new(api_version, kind, "things", true);
            assert_eq!(skipped.covers(&kind), covered, "{list:?} {kind:?}");
        }
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused() {
        for entry in [
            "Deployment",
            "apps/Deployment",
            "v1/pods",
            "apps/v1/",
            "apps,batch",
            "a/b/C/D",
        ] {
            let list = format!("batch;{entry}");
            assert_eq!(
                list.parse::<SkippedApis>(),
                Err(InvalidApi(entry.to_owned()))
            );
        }
    }
}
