//! Holds that what `flotilla plan` predicts is what the controllers and the members then do.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::PropagationPolicy;
use flotilla_preview::{
    Action as Predicted, Namespace, Preview, Reader, Request, Source, Verb, preview,
};
use flotilla_runtime::{Catalog, Failure, Kind, Site, Target, Typed};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::history::{Action, History};
use crate::server::Cascade;
use crate::world::World;
use crate::{Sabotage, kinds};

/// The hub's objects at one moment.
struct Frozen(BTreeMap<Target, Value>);

impl Source for Frozen {
    fn catalog(&self) -> Result<Catalog, Failure> {
        let mut catalog = kinds::catalog();
        catalog.add(PropagationPolicy::kind_in(kinds::NAMESPACE).clone());
        Ok(catalog)
    }

    fn list(&self, kind: &Kind, _: &str) -> Result<Vec<Value>, Failure> {
        let listed = self.0.iter().filter(|(at, _)| at.kind == *kind);
        Ok(listed.map(|(_, object)| object.clone()).collect())
    }
}

/// The content of each copy, by cluster and kind.
type Running = BTreeMap<(String, String), Value>;

fn content(object: &Value) -> Value {
    json!([object["spec"], object["data"]])
}

impl World {
    fn frozen(&self) -> Frozen {
        let on_the_hub = self.servers.all().filter(|(at, _)| at.site == Site::Hub);
        Frozen(
            on_the_hub
                .map(|(at, it)| (at.clone(), it.value.clone()))
                .collect(),
        )
    }

    fn running(&self) -> Running {
        let copies = self
            .servers
            .all()
            .filter_map(|(at, stored)| match &at.site {
                Site::Member(cluster) if at.name == kinds::NAME => {
                    let key = (cluster.to_string(), at.kind.name().to_owned());
                    Some((key, content(&stored.value)))
                }
                _ => None,
            });
        copies.collect()
    }

    /// Makes an edit, and plans it against the hub as it was before. `None` if it changes nothing.
    fn edit_and_predict(&mut self, action: Action) -> Option<Preview> {
        let (hub, at) = match action {
            Action::Place(_) | Action::Suspend(_) | Action::DeletePolicy => {
                (self.frozen(), kinds::policy())
            }
            _ => (self.frozen(), kinds::deployment(Site::Hub)),
        };
        let before = hub.0.get(&at);
        // One apply creates a template, and cannot replace one.
        if matches!(action, Action::Recreate(_)) && before.is_some() {
            return None;
        }
        self.act(action);
        let (verb, object) = match self.servers.get(&at) {
            Some(after) => (Verb::Apply, after),
            None => (Verb::Delete, before?),
        };
        let mut reader = Reader::default();
        reader.read("edit", object.to_string().as_bytes()).unwrap();
        let request = Request {
            manifests: reader.finish(),
            verb,
            namespace: Namespace::Default(kinds::NAMESPACE.to_owned()),
            now: self.servers.now,
        };
        Some(preview(&hub, &request).unwrap())
    }
}

fn edit() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (0..7u8).prop_map(Action::Scale),
        2 => Just(Action::NewImage),
        5 => [0..3u8, 0..3u8, 0..3u8].prop_map(Action::Place),
        1 => Just(Action::Delete(Cascade::Background)),
        3 => Just(Action::Recreate(Cascade::Background)),
        1 => Just(Action::DeletePolicy),
        2 => any::<bool>().prop_map(Action::Suspend),
    ]
}

#[test]
fn what_a_plan_predicts_is_what_then_happens() {
    let config = Config {
        cases: 30,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 60,
        failure_persistence: None,
        ..Config::default()
    };
    let seen = RefCell::new(BTreeSet::new());
    let cases = (History::any(), proptest::collection::vec(edit(), 1..8));
    let outcome = TestRunner::new(config).run(&cases, |(mut history, edits)| {
        history.scenes.truncate(1);
        let mut world = World::new(&history, Sabotage::None, false);
        world.live(&history).map_err(TestCaseError::fail)?;
        for action in edits {
            let mut expected = world.running();
            let Some(preview) = world.edit_and_predict(action) else {
                continue;
            };
            for change in &preview.changes {
                seen.borrow_mut().insert(change.action);
                let key = (change.cluster.clone(), change.object.kind.clone());
                let earlier = match &change.manifest {
                    Some(manifest) => expected.insert(key, content(manifest)),
                    None => expected.remove(&key),
                };
                let is_there = earlier.is_some() || change.action == Predicted::Create;
                prop_assert!(is_there, "{action:?} concerns no copy:\n{preview}");
            }
            world.settle().map_err(TestCaseError::fail)?;
            // A plan that tells of a tie predicts only the total.
            if preview.notes.iter().any(|it| it.contains("spare replica")) {
                let total = |running: &Running| -> i64 {
                    running
                        .values()
                        .filter_map(|it| it[0]["replicas"].as_i64())
                        .sum()
                };
                prop_assert_eq!(total(&world.running()), total(&expected));
            } else {
                prop_assert_eq!(world.running(), expected, "{:?}:\n{}", action, preview);
            }
        }
        Ok(())
    });
    if let Err(error) = outcome {
        panic!("{error}");
    }
    for action in [
        Predicted::Create,
        Predicted::Change,
        Predicted::Rescale,
        Predicted::Remove,
    ] {
        assert!(seen.borrow().contains(&action), "no plan had {action:?}");
    }
}
