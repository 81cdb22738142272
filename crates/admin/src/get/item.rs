//! One object of one member, read from a server's table, from the object, or from its Work.

use flotilla_api::{CopyState, Health, Work};
use flotilla_interpreter::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::replicas;

const CLUSTER: &str = "flotilla.dev/cluster";
const REPORTED: &str = "flotilla.dev/reported";
const DELETED: &str = "flotilla.dev/deleted";
const MASK: &str = "***";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item {
    pub cluster: String,
    pub namespace: String,
    pub name: String,
    pub version: String,
    pub cells: Vec<(Column, String)>,
    pub is_deleted: bool,
    /// The whole object, with the values of Secrets masked, unless a table was asked for.
    pub object: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,
    /// Above 0 for a column of `-o wide`.
    pub priority: i32,
}

/// A server's Table. In a watch, only the first has the columns.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServerTable {
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    cells: Vec<Value>,
    /// Only its metadata.
    object: Value,
}

impl ServerTable {
    pub(super) fn items(self, cluster: &str, columns: &mut Vec<Column>) -> Vec<Item> {
        if let Some(given) = self.column_definitions.filter(|given| !given.is_empty()) {
            *columns = given;
        }
        let text = |cell: Value| match cell {
            Value::Null => "<none>".to_owned(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        let item = |row: Row| Item {
            cells: (columns.iter().cloned().zip(row.cells.into_iter().map(text))).collect(),
            ..Item::named(cluster, &row.object)
        };
        self.rows.into_iter().flatten().map(item).collect()
    }
}

impl Item {
    /// Stands for whatever a member that cannot be read may have.
    pub fn unknown(cluster: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            ..Self::default()
        }
    }

    fn named(cluster: &str, object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].text("").to_owned();
        Self {
            namespace: text("namespace"),
            name: text("name"),
            version: text("resourceVersion"),
            ..Self::unknown(cluster)
        }
    }

    pub(super) fn of_object(cluster: &str, mut object: Value) -> Self {
        mask(&mut object);
        object.drop_keys("/metadata", &["managedFields"]);
        annotate(&mut object, CLUSTER, cluster);
        let mut item = Self::named(cluster, &object);
        item.object = Some(object);
        item
    }

    /// The manifests of a Work that pass `is_wanted`, each with the status that it reports.
    pub(super) fn of_work(
        cluster: &str,
        work: &Work,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Vec<Self> {
        let is_applied = CopyState::of(work).is_applied();
        let mut items = Vec::new();
        for (ordinal, manifest) in (0..).zip(&work.spec.workload.manifests) {
            if !manifest.is_object() || !is_wanted(manifest) {
                continue;
            }
            let mut reports = work.status.iter().flat_map(|it| &it.manifest_statuses);
            let report = reports.find(|report| report.identifier.ordinal == ordinal);
            let state = match report.map(|report| report.health) {
                _ if !is_applied => "NotApplied",
                Some(Health::Healthy) => "Healthy",
                Some(Health::Unhealthy) => "Unhealthy",
                Some(Health::Unknown) | None => "Applied",
            };
            let mut object = manifest.clone();
            if let Some(status) = report.and_then(|report| report.status.clone()) {
                object["status"] = status;
            }
            annotate(&mut object, REPORTED, state);
            let ready = replicas::ready(object.text("/kind"), object.get("status"))
                .zip(object["spec"]["replicas"].as_i64())
                .map(|(ready, wanted)| format!("{ready}/{wanted}"));
            let mut item = Self::of_object(cluster, object);
            item.version = work.metadata.resource_version.clone().unwrap_or_default();
            let cells = [
                ("Name", Some(item.name.clone())),
                ("Ready", ready),
                ("Work-Reports", Some(state.to_owned())),
            ];
            for (name, cell) in cells {
                let (name, priority) = (name.to_owned(), 0);
                item.cells
                    .extend(cell.map(|cell| (Column { name, priority }, cell)));
            }
            items.push(item);
        }
        items
    }

    pub(super) fn deleted(mut self) -> Self {
        self.is_deleted = true;
        if let Some(object) = &mut self.object {
            annotate(object, DELETED, "true");
        }
        self
    }
}

fn annotate(object: &mut Value, key: &str, value: &str) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    match metadata.get_mut("annotations") {
        Some(Value::Object(annotations)) => annotations.insert(key.to_owned(), value.into()),
        _ => metadata.insert("annotations".to_owned(), json!({key: value})),
    };
}

/// Hides the values of every Secret in an object, and the annotations that repeat them.
fn mask(object: &mut Value) {
    match object {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => return,
    }
    if object["kind"] != "Secret" {
        return;
    }
    let mut telltales = vec!["\"data\"".to_owned(), "\"stringData\"".to_owned()];
    for field in ["data", "stringData"] {
        let values = object.get_mut(field).and_then(Value::as_object_mut);
        for value in values.into_iter().flat_map(|map| map.values_mut()) {
            let hidden = std::mem::replace(value, MASK.into());
            let decoded = k8s_openapi::ByteString::deserialize(&hidden).ok();
            telltales.extend(decoded.and_then(|bytes| String::from_utf8(bytes.0).ok()));
            telltales.extend(hidden.as_str().map(String::from));
        }
    }
    // A shorter value turns up in other text by chance.
    telltales.retain(|text| text.len() >= 4);
    let annotations = object.pointer_mut("/metadata/annotations");
    let annotations = annotations.and_then(Value::as_object_mut);
    for value in annotations.into_iter().flat_map(|map| map.values_mut()) {
        let text = value.as_str().unwrap_or_default();
        if telltales.iter().any(|telltale| text.contains(telltale)) {
            *value = MASK.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_values_are_masked_wherever_they_are_repeated() {
        let annotations = json!({"applied": r#"{"stringData":{"a":"earlier"}}"#, "token": "hunter2", "owner": "shop"});
        let secret = json!({"kind": "Secret", "metadata": {"annotations": annotations}, "data": {"a": "aHVudGVyMg=="}});
        for object in [secret.clone(), json!({"spec": {"manifests": [secret]}})] {
            let shown = Item::of_object("a", object).object.unwrap().to_string();
            for hidden in ["hunter2", "aHVudGVy", "earlier"] {
                assert!(!shown.contains(hidden), "{shown}");
            }
            assert!(
                shown.contains(r#""a":"***""#) && shown.contains("shop"),
                "{shown}"
            );
        }
    }

    fn cells(item: &Item) -> Vec<(&str, &str)> {
        let cells = item.cells.iter();
        cells
            .map(|(column, cell)| (column.name.as_str(), cell.as_str()))
            .collect()
    }

    #[test]
    fn a_servers_table_and_a_works_report_both_give_cells() {
        let table = json!({
            "columnDefinitions": [{"name": "Name"}, {"name": "Age"}],
            "rows": [{"cells": ["web", null], "object": {"metadata": {"namespace": "shop", "name": "web"}}}],
        });
        let served = ServerTable::deserialize(table)
            .unwrap()
            .items("a", &mut Vec::new());
        assert_eq!(served[0].namespace, "shop");
        assert_eq!(cells(&served[0]), [("Name", "web"), ("Age", "<none>")]);

        let manifest = json!({"kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}, "spec": {"replicas": 3}});
        let identifier = json!({"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"});
        let work = json!({
            "metadata": {"generation": 2},
            "spec": {"workload": {"manifests": [manifest]}},
            "status": {
                "flotilla": {"observedGeneration": 2},
                "conditions": [{"type": "Applied", "status": "True", "reason": "x", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"}],
                "manifestStatuses": [{"identifier": identifier, "health": "Unhealthy", "status": {"readyReplicas": 1}}],
            },
        });
        let reported = Item::of_work("a", &Work::deserialize(work).unwrap(), |_| true);
        let expected = [
            ("Name", "web"),
            ("Ready", "1/3"),
            ("Work-Reports", "Unhealthy"),
        ];
        assert_eq!(cells(&reported[0]), expected);
    }
}
