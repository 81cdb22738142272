//! Finds what was changed in a copy and by whom, and tells a repair from a fight.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// This many repairs within [`FIGHT_WINDOW`] are a fight. An autoscaler acts four times a minute.
const FIGHT_REPAIRS: usize = 5;
const FIGHT_WINDOW: SignedDuration = SignedDuration::from_secs(120);
/// During a fight, the time between repairs.
const FIGHT_BACKOFF: SignedDuration = SignedDuration::from_secs(30);

/// A field of the manifest that has another value in the member. Values may be secret.
#[derive(Debug, PartialEq)]
pub(crate) struct Change {
    field: String,
    manager: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.manager {
            Some(manager) => write!(f, "field manager {manager:?} changed {}", self.field),
            None => write!(f, "someone changed {}", self.field),
        }
    }
}

enum Segment<'a> {
    Field(&'a str),
    /// An item of a list, as the member has it.
    Item(usize, &'a Value),
}

/// The first field of `wanted` that `live` does not have at that value.
pub(crate) fn find(wanted: &Value, live: &Value) -> Option<Change> {
    let mut path = Vec::new();
    if holds(wanted, live, &mut path) {
        return None;
    }
    let field = path.iter().map(|segment| match segment {
        Segment::Field(name) => format!(".{name}"),
        Segment::Item(index, _) => format!("[{index}]"),
    });
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let mut others = entries
        .iter()
        .filter(|entry| entry["manager"] != flotilla_runtime::FIELD_MANAGER);
    let owner = others.find(|entry| owns(&entry["fieldsV1"], &path));
    Some(Change {
        field: field.collect(),
        manager: owner.and_then(|entry| entry["manager"].as_str().map(str::to_owned)),
    })
}

/// On `false`, `path` leads to the difference.
fn holds<'a>(wanted: &'a Value, live: &'a Value, path: &mut Vec<Segment<'a>>) -> bool {
    let mut within = |segment, wanted, live| {
        path.push(segment);
        holds(wanted, live, path) && path.pop().is_some()
    };
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => fields
            .iter()
            .all(|(name, value)| within(Segment::Field(name), value, &live[name])),
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Array(wanted), Value::Array(live)) => {
            wanted.len() == live.len()
                && (wanted.iter().zip(live).enumerate())
                    .all(|(index, (wanted, live))| within(Segment::Item(index, live), wanted, live))
        }
        _ => wanted == live,
    }
}

fn owns(fields: &Value, path: &[Segment<'_>]) -> bool {
    let Some(fields) = fields.as_object() else {
        return false;
    };
    let Some((first, rest)) = path.split_first().filter(|_| !fields.is_empty()) else {
        return true;
    };
    fields.iter().any(|(key, below)| {
        let is_it = match (first, key.split_once(':')) {
            (Segment::Field(name), Some(("f", field))) => field == *name,
            (Segment::Item(_, item), Some(("k" | "v", json))) => serde_json::from_str(json)
                .is_ok_and(|key: Value| holds(&key, item, &mut Vec::new())),
            _ => false,
        };
        is_it && owns(below, rest)
    })
}

/// The recent repairs of one Work's copies.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Repairs {
    /// Each with the state of the copy that called for it, since a plan may be made twice.
    recent: Vec<(String, Timestamp)>,
    fight: Option<String>,
}

impl Repairs {
    /// Whether a repair may be made now. `complaint` describes the fight, if this is one.
    pub(crate) fn admit(
        &mut self,
        state: &str,
        now: Timestamp,
        complaint: impl FnOnce() -> String,
    ) -> bool {
        self.expire(now);
        if self.recent.last().is_some_and(|(last, _)| last == state) {
            return true;
        }
        if self.fight.is_some() || self.recent.len() >= FIGHT_REPAIRS {
            self.fight = Some(complaint());
            if self
                .recent
                .last()
                .is_some_and(|(_, at)| now < *at + FIGHT_BACKOFF)
            {
                return false;
            }
        }
        self.recent.push((state.to_owned(), now));
        true
    }

    /// The fight that is going on, and when to look at it again.
    pub(crate) fn fight(&mut self, now: Timestamp) -> Option<(&str, Timestamp)> {
        self.expire(now);
        let (_, last) = self.recent.last()?;
        let next = if now < *last + FIGHT_BACKOFF {
            FIGHT_BACKOFF
        } else {
            FIGHT_WINDOW
        };
        Some((self.fight.as_deref()?, *last + next))
    }

    fn expire(&mut self, now: Timestamp) {
        self.recent.retain(|(_, at)| now < *at + FIGHT_WINDOW);
        self.fight.take_if(|_| self.recent.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_is_named_by_its_field_and_its_manager_and_not_by_its_value() {
        let wanted =
            json!({"spec": {"containers": [{"name": "web", "image": "a", "resources": {}}]}});
        let image = json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: {"f:image": {}}}}});
        let managers = json!([
            {"manager": "autoscaler", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
            {"manager": "updater", "fieldsV1": image},
        ]);
        let live = |image| {
            let containers = json!([{"name": "web", "image": image, "added": true}]);
            json!({"metadata": {"managedFields": managers}, "spec": {"replicas": 3, "containers": containers}})
        };
        assert_eq!(find(&wanted, &live("a")), None);
        let change = find(&wanted, &live("b")).unwrap().to_string();
        assert_eq!(
            change,
            r#"field manager "updater" changed .spec.containers[0].image"#
        );
    }

    #[test]
    fn a_fight_is_fought_every_thirty_seconds_and_ends_two_minutes_after_the_last_repair() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut repairs = Repairs::default();
        let admitted: Vec<i64> = (0..70)
            .filter(|second| repairs.admit(&second.to_string(), at(*second), || "x".into()))
            .collect();
        assert_eq!(admitted, [0, 1, 2, 3, 4, 34, 64]);
        assert_eq!(repairs.fight(at(100)), Some(("x", at(184))));
        assert_eq!(repairs.fight(at(184)), None);
        assert_eq!(repairs, Repairs::default());
    }
}
