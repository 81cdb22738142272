//! Holds that what `flotilla plan` predicts is what the controllers and the members then do.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::PropagationPolicy;
use flotilla_model::{Cascade, Model};
use flotilla_preview::{
    Action as Predicted, Namespace, Preview, Reader, Request, Source, Verb, preview,
};
use flotilla_runtime::{Catalog, Failure, Kind, Site, Typed};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::history::Action;
use crate::objects::{NAME, NAMESPACE};
use crate::run::prepare;
use crate::sabotage::Sabotage;
use crate::setup::Setup;
use crate::world::World;

/// The hub's objects at one moment.
struct Frozen(Model);

impl Source for Frozen {
    fn catalog(&self) -> Result<Catalog, Failure> {
        let mut catalog = Catalog::clone(self.0.catalog());
        catalog.add(PropagationPolicy::kind_in(NAMESPACE).clone());
        Ok(catalog)
    }

    fn list(&self, kind: &Kind, _: &str) -> Result<Vec<Value>, Failure> {
        let listed = self.0.list(&Site::Hub, kind);
        Ok(listed.map(|(_, stored)| stored.value.clone()).collect())
    }
}

/// The content of each copy, by cluster and kind.
type Running = BTreeMap<(String, String), Value>;

fn content(object: &Value) -> Value {
    json!([object["spec"], object["data"]])
}

fn running(fleet: &Fleet) -> Running {
    let copies = fleet.model.all().filter_map(|(at, stored)| match &at.site {
        Site::Member(cluster) if at.name == NAME => {
            let key = (cluster.to_string(), at.kind.name().to_owned());
            Some((key, content(&stored.value)))
        }
        _ => None,
    });
    copies.collect()
}

/// Makes an edit, and plans it against the hub as it was before. `None` if it changes nothing.
fn edit_and_predict(world: &mut World, action: Action) -> Option<Preview> {
    let (hub, objects) = (
        Frozen(world.fleet.model.clone()),
        world.fleet.objects.clone(),
    );
    let at = match action {
        Action::Place(_) | Action::Suspend(_) | Action::DeletePolicy => &objects.policy,
        _ => &objects.web.template,
    };
    let before = hub.0.get(at);
    // One apply creates a template, and cannot replace one.
    if matches!(action, Action::Recreate(_)) && before.is_some() {
        return None;
    }
    world.act(action).unwrap();
    let (verb, object) = match world.fleet.get(at) {
        Some(after) => (Verb::Apply, after),
        None => (Verb::Delete, before?),
    };
    let mut reader = Reader::default();
    reader.read("edit", object.to_string().as_bytes()).unwrap();
    let request = Request {
        manifests: reader.finish(),
        verb,
        namespace: Namespace::Default(NAMESPACE.to_owned()),
        now: world.fleet.model.now,
    };
    Some(preview(&hub, &request).unwrap())
}

fn edit() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (0..7u8).prop_map(|replicas| Action::Scale { replicas }),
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
        cases: 20,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 60,
        failure_persistence: None,
        ..Config::default()
    };
    let seen = RefCell::new(BTreeSet::new());
    let cases = (Setup::plain(), proptest::collection::vec(edit(), 1..8));
    let outcome = TestRunner::new(config).run(&cases, |(setup, edits)| {
        let mut world = World::new(prepare(setup, Sabotage::None).map_err(TestCaseError::fail)?);
        for action in edits {
            let mut expected = running(&world.fleet);
            let Some(preview) = edit_and_predict(&mut world, action) else {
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
                let total = |copies: &Running| -> i64 {
                    copies
                        .values()
                        .filter_map(|it| it[0]["replicas"].as_i64())
                        .sum()
                };
                prop_assert_eq!(total(&running(&world.fleet)), total(&expected));
            } else {
                prop_assert_eq!(
                    running(&world.fleet),
                    expected,
                    "{:?}:\n{}",
                    action,
                    preview
                );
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
