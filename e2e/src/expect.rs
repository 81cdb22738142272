//! Waits for the things that tests of policies look at: a field, a condition, and where copies are.

use anyhow::ensure;
use serde_json::Value;

use crate::{Fleet, Kubectl, condition, eventually};

impl Kubectl<'_> {
    /// Waits until the field at a JSON pointer has this value. Null stands for no such field.
    #[track_caller]
    pub fn await_field(&self, kind: &str, name: &str, pointer: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        eventually(
            &format!(
                "{pointer} of {kind} {name} in {} is {expected}",
                self.name()
            ),
            || {
                let object = self.object(kind, name)?;
                let found = object.pointer(pointer).unwrap_or(&Value::Null);
                ensure!(
                    *found == expected,
                    "it is {found}, and the status is {}",
                    object["status"]
                );
                Ok(())
            },
        );
    }

    /// Waits until a condition, written as `Status Reason: message`, holds every one of `parts`.
    #[track_caller]
    pub fn await_condition(&self, kind: &str, name: &str, type_: &str, parts: &[&str]) -> Value {
        eventually(&format!("{type_} of {kind} {name} says {parts:?}"), || {
            let object = self.object(kind, name)?;
            let text = |field: &str| {
                condition(&object, type_)[field]
                    .as_str()
                    .unwrap_or_default()
            };
            let said = format!("{} {}: {}", text("status"), text("reason"), text("message"));
            ensure!(
                parts.iter().all(|part| said.contains(part)),
                "the status is {}",
                object["status"]
            );
            Ok(object)
        })
    }

    /// Waits until the API server has answered `count` more requests with these labels. That shows
    /// that a loop which makes them has gone round so often.
    #[track_caller]
    pub fn await_requests(&self, count: u32, labels: &[(&str, &str)]) {
        let mut first = None;
        eventually(
            &format!("{} has had {count} more of {labels:?}", self.name()),
            || {
                let total = self
                    .metrics()?
                    .sum("apiserver_request_total", labels)
                    .unwrap_or_default();
                let more = total - *first.get_or_insert(total);
                ensure!(more >= count.into(), "it has had {more}");
                Ok(())
            },
        );
    }
}

impl Fleet {
    /// Waits until exactly these members have the object.
    #[track_caller]
    pub fn await_copies(&self, namespace: &str, kind: &str, name: &str, clusters: &[&str]) {
        eventually(&format!("{kind} {name} is in {clusters:?} alone"), || {
            self.members()
                .iter()
                .try_for_each(|member| match clusters.contains(&member.name()) {
                    true => member.ns(namespace).object(kind, name).map(drop),
                    false => member.ns(namespace).absent(kind, name),
                })
        });
    }
}
