//! What sets Karmada's kinds apart, as the runtime needs to know it.

use std::sync::Arc;

use flotilla_api::{Cluster, OverridePolicy, ResourceInterpreterCustomization, Work, names};
use flotilla_client::fingerprint;
use flotilla_runtime::{Conventions, Feed, Indexer, Kind, Object, Site, Write};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::credentials::Credentials;
use crate::definitions::Defines;
use crate::identity::Hub;
use crate::installation::{Installed, is_installed};
use crate::leaving::Leaving;
use crate::policies::Selects;
use crate::templates::{Needs, OfKind, OfTemplate};

/// For every [`Store`](flotilla_runtime::Store) of Flotilla's.
pub static CONVENTIONS: Conventions = Conventions {
    indexes,
    status_in_spec,
    // A restored hub is noticed by its count of changes, to which a Work that came and went adds.
    counts_deletions: Kind::is::<Work>,
    is_installed,
    user_code,
    narrow_for_agent,
    connector: |sites| Arc::new(Credentials(sites)),
    log_line,
};

fn indexes() -> Vec<Indexer> {
    vec![
        Indexer::of::<Defines>(),
        Indexer::of::<Installed>(),
        Indexer::of::<Leaving>(),
        Indexer::of::<Needs>(),
        Indexer::of::<OfKind>(),
        Indexer::of::<OfTemplate>(),
        Indexer::of::<Selects>(),
    ]
}

/// A cluster's readiness and its APIs decide where copies go. Its capacity changes all the time.
fn status_in_spec(object: &Object) -> u64 {
    object.of_type::<Cluster>().map_or(0, |cluster| {
        let apis = cluster.status.as_ref().map(|it| &it.api_enablements);
        fingerprint((cluster.is_ready(), apis))
    })
}

fn user_code() -> Vec<Feed> {
    let scripts = Feed::of::<ResourceInterpreterCustomization>();
    scripts.chain(Feed::of::<OverridePolicy>()).collect()
}

fn narrow_for_agent(feed: &Feed, cluster: &str) -> Feed {
    match &feed.kind {
        _ if feed.site != Site::Hub => feed.clone(),
        kind if kind.is::<Work>() => Feed::within::<Work>(&names::execution_namespace(cluster)),
        kind if kind.is::<Cluster>() => Feed::named::<Cluster>("", cluster),
        kind if kind.is::<ConfigMap>() => Feed::named::<ConfigMap>(Hub::NAMESPACE, Hub::NAME),
        _ => feed.clone(),
    }
}

/// The reason for a write to a copy, or to its Work, names the copy already.
fn log_line(Write { target, why, .. }: &Write) -> String {
    match target.site != Site::Hub || target.kind.is::<Work>() {
        true => why.clone(),
        false => format!("{target}: {why}"),
    }
}
