//! Where one member's items come from: the member itself or, for a Pull member, its Works.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, LabelSelector, ObjectId, SyncMode, Work, names, selector};
use flotilla_client::{Catalog, Connection, Form, Lines, Query};
use serde::Deserialize;
use serde_json::Value;

use super::item::{Column, Item, ServerTable};
use crate::kinds::{self, TypeName};
use crate::members;

/// Stands for the decoder's own error, which may quote a Secret's value.
const GARBLED: &str = "its answer is garbled";

pub struct Options {
    pub type_: TypeName,
    pub name: Option<String>,
    /// Empty for every namespace.
    pub namespace: String,
    /// A label selector.
    pub labels: String,
    /// Empty for every cluster.
    pub clusters: Vec<String>,
    /// Whether items have the cells of the servers' tables, or whole objects.
    pub form: Form,
    /// A member that takes longer is unknown.
    pub timeout: Duration,
}

/// What is asked of every member.
pub(super) struct Request {
    pub(super) options: Options,
    pub(super) hub: Connection,
    /// The hub's, which names the kinds in Works.
    pub(super) catalog: Catalog,
    pub(super) selector: LabelSelector,
}

/// `None` if the member lacks the type.
pub(super) type Answer = Result<Option<Snapshot>>;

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
    pub(super) async fn list(&self, cluster: &Cluster) -> Answer {
        let options = &self.options;
        let mode = cluster.spec.sync_mode;
        let (server, query, form) = match mode {
            SyncMode::Pull => {
                ensure!(
                    cluster.is_ready(),
                    "it is not Ready, so its Works may be out of date"
                );
                let namespace = names::execution_namespace(cluster.name());
                let works = Query::of::<Work>(&namespace);
                (self.hub.clone(), works, Form::Objects)
            }
            SyncMode::Push => {
                let member = members::connect(&self.hub, cluster).await?;
                let Some(kind) = options.type_.find(&kinds::served(&member).await?) else {
                    return Ok(None);
                };
                let mut query = Query::new(&kind, &options.namespace).labelled(&options.labels);
                if let Some(name) = &options.name {
                    query = query.with_field("metadata.name", name);
                }
                (member, query, options.form)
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
            let mut page: Value = serde_json::from_slice(&page).ok().context(GARBLED)?;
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

    fn selects(&self, manifest: &Value) -> bool {
        let (options, id) = (&self.options, ObjectId::of_manifest(manifest));
        let (name, namespace) = (&options.name, &options.namespace);
        let labels = BTreeMap::deserialize(&manifest["metadata"]["labels"]).unwrap_or_default();
        options.type_.names(&id.group, &id.kind, &self.catalog)
            && (namespace.is_empty() || id.namespace.is_empty() || id.namespace == *namespace)
            && name.as_ref().is_none_or(|name| id.name == *name)
            && selector::matches(&self.selector, &labels).unwrap_or(false)
    }
}

impl Source {
    /// The watch events that follow the list.
    pub(super) async fn changes(&self) -> Result<Lines> {
        let since = &self.resource_version;
        Ok(self.server.changes(&self.query, self.form, since).await?)
    }

    /// The items in a table, an object or a Work.
    pub(super) fn read(&mut self, request: &Request, mut object: Value) -> Result<Vec<Item>> {
        ensure!(object.is_object(), GARBLED);
        if self.form == Form::Table {
            let table = ServerTable::deserialize(object).ok().context(GARBLED)?;
            return Ok(table.items(&self.cluster, &mut self.columns));
        }
        // The items of a list of a built-in kind come without these two.
        object["apiVersion"] = self.query.kind.api_version().into();
        object["kind"] = self.query.kind.name().into();
        Ok(match self.mode {
            SyncMode::Push => vec![Item::of_object(&self.cluster, object)],
            SyncMode::Pull => {
                let work = Work::deserialize(object).ok().context(GARBLED)?;
                Item::of_work(&self.cluster, &work, |manifest| request.selects(manifest))
            }
        })
    }
}
