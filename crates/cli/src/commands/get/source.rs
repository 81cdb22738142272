//! Where one member's items come from: the member itself or, for a Pull member, its Works.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, LabelSelector, SyncMode, Work, group_of, names, selector};
use flotilla_runtime::{Catalog, Connection, Form, Lines, Query, Typed};
use serde::Deserialize;
use serde_json::Value;

use super::item::{Column, Item, ServerTable};
use crate::kinds::{self, Type};
use crate::members;

/// What is asked of every member.
pub(super) struct Request {
    pub(super) hub: Connection,
    /// The hub's, which names the kinds in Works.
    pub(super) catalog: Catalog,
    pub(super) type_: Type,
    pub(super) name: Option<String>,
    pub(super) namespace: String,
    pub(super) labels: String,
    pub(super) selector: LabelSelector,
    pub(super) form: Form,
}

pub(super) struct Snapshot {
    pub(super) items: Vec<Item>,
    pub(super) source: Source,
}

pub(super) struct Source {
    cluster: String,
    mode: SyncMode,
    server: Connection,
    query: Query,
    form: Form,
    columns: Vec<Column>,
    resource_version: String,
}

impl Request {
    /// `None` if the member lacks the type.
    pub(super) async fn list(&self, cluster: &Cluster) -> Result<Option<Snapshot>> {
        let mode = cluster.spec.sync_mode;
        let (server, query, form) = match mode {
            SyncMode::Pull => {
                ensure!(
                    cluster.is_ready(),
                    "it is not Ready, so its Works may be out of date"
                );
                let namespace = names::execution_namespace(cluster.name());
                let query = Query::new(Work::kind_in(&namespace), &namespace);
                (self.hub.clone(), query, Form::Objects)
            }
            SyncMode::Push => {
                let member = members::connect(&self.hub, cluster).await?;
                let Some(kind) = self.type_.find(&kinds::served(&member).await?) else {
                    return Ok(None);
                };
                let mut query = Query::new(&kind, &self.namespace).labelled(&self.labels);
                if let Some(name) = &self.name {
                    query = query.with_field("metadata.name", name);
                }
                (member, query, self.form)
            }
        };
        let listing = server.listing(&query, form).await?;
        let mut source = Source {
            cluster: cluster.name().to_owned(),
            mode,
            server,
            query,
            form,
            columns: Vec::new(),
            resource_version: listing.resource_version,
        };
        let mut items = Vec::new();
        for page in listing.pages {
            let mut page: Value = serde_json::from_slice(&page).context("its list is garbled")?;
            let objects = match page.get_mut("items").map(Value::take) {
                Some(Value::Array(objects)) => objects,
                _ if form == Form::Table => vec![page],
                _ => Vec::new(),
            };
            for object in objects {
                items.extend(source.read(self, object)?);
            }
        }
        items.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Ok(Some(Snapshot { items, source }))
    }

    /// Completes "no member has any pods".
    pub(super) fn place(&self) -> String {
        match self.namespace.as_str() {
            "" => String::new(),
            namespace => format!(" in namespace {namespace}"),
        }
    }

    fn selects(&self, manifest: &Value) -> bool {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
        let group = group_of(text("/apiVersion").unwrap_or_default());
        let labels: BTreeMap<String, String> =
            BTreeMap::deserialize(&manifest["metadata"]["labels"]).unwrap_or_default();
        let is_here = |namespace: &str| self.namespace.is_empty() || self.namespace == namespace;
        (self.type_).names(group, text("/kind").unwrap_or_default(), &self.catalog)
            && text("/metadata/namespace").is_none_or(is_here)
            && (self.name.as_deref()).is_none_or(|name| text("/metadata/name") == Some(name))
            && selector::matches(&self.selector, &labels).unwrap_or(false)
    }
}

impl Source {
    /// The watch events that follow the list.
    pub(super) async fn changes(&self) -> Result<Lines> {
        let since = &self.resource_version;
        Ok(self.server.changes(&self.query, self.form, since).await?)
    }

    /// The items in a table, an object or a Work. A decoder's own error would quote a value.
    pub(super) fn read(&mut self, request: &Request, mut object: Value) -> Result<Vec<Item>> {
        ensure!(object.is_object(), "its answer is garbled");
        if self.form == Form::Table {
            let table = ServerTable::deserialize(object).ok();
            let table = table.context("its table is garbled")?;
            return Ok(table.items(&self.cluster, &mut self.columns));
        }
        // The items of a list of a built-in kind come without these two.
        object["apiVersion"] = self.query.kind.api_version().into();
        object["kind"] = self.query.kind.name().into();
        Ok(match self.mode {
            SyncMode::Push => vec![Item::of_object(&self.cluster, object)],
            SyncMode::Pull => {
                let work = Work::deserialize(object).ok();
                let work = work.context("one of its Works cannot be decoded")?;
                Item::of_work(&self.cluster, &work, |manifest| request.selects(manifest))
            }
        })
    }
}
