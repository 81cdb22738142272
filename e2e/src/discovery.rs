//! Turns a kind, as one would type it to kubectl, into the path that serves it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;

#[derive(Clone)]
pub(crate) struct Kind {
    /// Such as `/apis/apps/v1`.
    pub(crate) prefix: String,
    plural: String,
    pub(crate) namespaced: bool,
}

impl Kind {
    /// The collection in `namespace`, or in all of them.
    pub(crate) fn path(&self, namespace: Option<&str>) -> String {
        let Self {
            prefix,
            plural,
            namespaced,
        } = self;
        match namespace.filter(|_| *namespaced) {
            Some(namespace) => format!("{prefix}/namespaces/{namespace}/{plural}"),
            None => format!("{prefix}/{plural}"),
        }
    }
}

/// Shared by the clusters of a fleet, so that a kind that one of them lacks reads as absent there.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<HashMap<String, Kind>>);

impl Discovery {
    /// Takes a kind, a plural or a short name, with or without `.group`.
    pub(crate) async fn resolve(&self, client: &Client, name: &str) -> Result<Kind> {
        let name = name.to_lowercase();
        if !self.0.lock().contains_key(&name) {
            self.learn(client).await?;
        }
        self.0
            .lock()
            .get(&name)
            .cloned()
            .with_context(|| format!("no kind is called {name}"))
    }

    async fn learn(&self, client: &Client) -> Result<()> {
        let mut lists = vec![(
            String::new(),
            "/api/v1".into(),
            client.list_core_api_resources("v1").await?,
        )];
        for group in client.list_api_groups().await?.groups {
            for version in group.preferred_version.iter().chain(
                group
                    .versions
                    .iter()
                    .filter(|version| Some(*version) != group.preferred_version.as_ref()),
            ) {
                // Another test may be deleting the CRD that this group stands for.
                if let Ok(list) = client
                    .list_api_group_resources(&version.group_version)
                    .await
                {
                    lists.push((
                        group.name.clone(),
                        format!("/apis/{}", version.group_version),
                        list,
                    ));
                }
            }
        }
        let mut known = self.0.lock();
        for (group, prefix, list) in lists {
            for resource in list
                .resources
                .into_iter()
                .filter(|resource| !resource.name.contains('/'))
            {
                let kind = Kind {
                    prefix: prefix.clone(),
                    plural: resource.name.clone(),
                    namespaced: resource.namespaced,
                };
                let names = [resource.name, resource.kind.to_lowercase()];
                for name in names
                    .into_iter()
                    .chain(resource.short_names.unwrap_or_default())
                {
                    known
                        .entry(format!("{name}.{group}"))
                        .or_insert_with(|| kind.clone());
                    known.entry(name).or_insert_with(|| kind.clone());
                }
            }
        }
        Ok(())
    }
}
