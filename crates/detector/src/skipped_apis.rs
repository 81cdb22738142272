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

/// The control plane's own kinds, events and leases, and any that are listed besides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkippedApis(Vec<Api>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Api {
    Group(String),
    Version(String),
    Kind { api_version: String, kind: String },
}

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
        is_own || is_local || self.0.iter().any(|api| api.covers(kind))
    }
}

impl Api {
    fn covers(&self, served: &Kind) -> bool {
        match self {
            Self::Group(group) => served.group() == group,
            Self::Version(api_version) => served.api_version() == api_version,
            Self::Kind { api_version, kind } => {
                served.api_version() == api_version && served.name() == kind
            }
        }
    }

    fn parse(entry: &str) -> Option<Vec<Self>> {
        let parts: Vec<_> = entry
            .splitn(if entry.starts_with("v1/") { 2 } else { 3 }, '/')
            .collect();
        let is_api =
            |group: &str, version: &str| names::is_subdomain(group) && names::is_subdomain(version);
        match parts[..] {
            ["v1"] => Some(vec![Self::Version(entry.to_owned())]),
            ["v1", kinds] => Self::kinds("v1", kinds),
            [group] if names::is_subdomain(group) => Some(vec![Self::Group(entry.to_owned())]),
            [group, version] if is_api(group, version) => {
                Some(vec![Self::Version(entry.to_owned())])
            }
            [group, version, kinds] if is_api(group, version) => {
                Self::kinds(&format!("{group}/{version}"), kinds)
            }
            _ => None,
        }
    }

    fn kinds(api_version: &str, list: &str) -> Option<Vec<Self>> {
        let prefix = format!("{api_version}/");
        let one = |kind: &str| {
            let kind = kind.trim().strip_prefix(&prefix).unwrap_or(kind.trim());
            let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase())
                && kind.chars().all(|c| c.is_ascii_alphanumeric());
            is_kind.then(|| Self::Kind {
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
            })
        };
        list.split(',').map(one).collect()
    }
}

impl FromStr for SkippedApis {
    type Err = InvalidApi;

    fn from_str(list: &str) -> Result<Self, InvalidApi> {
        let mut apis = Vec::new();
        for entry in list.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            apis.extend(Api::parse(entry).ok_or_else(|| InvalidApi(entry.to_owned()))?);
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
