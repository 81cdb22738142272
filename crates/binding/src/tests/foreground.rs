//! What a foreground deletion waits for.

use flotilla_api::{Disposal, Hold, ResourceBinding, keys};
use flotilla_model::Model;
use flotilla_runtime::Target;
use serde_json::{Value, json};

use super::{decision, edit, origin, placed, settle, template, work, works};

const NOW: &str = "2020-01-01T00:00:00Z";

fn binding() -> Target {
    Target::hub::<ResourceBinding>("shop", "web")
}

/// As the hub is once the garbage collector has come to the binding.
fn being_deleted(finalizer: &str, change_to_the_work: Value) -> Model {
    let mut hub = placed();
    edit(&mut hub, &work(), change_to_the_work);
    for (target, finalizer) in [
        (template(), finalizer),
        (binding(), keys::BINDING_FINALIZER),
    ] {
        let metadata = json!({"deletionTimestamp": NOW, "finalizers": [finalizer]});
        edit(&mut hub, &target, json!({"metadata": metadata}));
    }
    hub
}

fn is_held(hub: &mut Model) -> bool {
    let _ = settle(hub, works, &template().id());
    hub.get(&binding())
        .is_some_and(|it| it["metadata"]["finalizers"][0].is_string())
}

#[test]
fn a_foreground_deletion_waits_until_the_copy_and_its_pods_are_gone() {
    let mut hub = being_deleted("foregroundDeletion", json!({}));
    let approved = decision(&mut hub).and_then(|mark| mark.approved);
    assert_eq!(approved, Some(Disposal::DeleteAndWait));
    let terminating = json!({"metadata": {"deletionTimestamp": NOW}});
    edit(&mut hub, &work(), terminating);
    assert!(is_held(&mut hub));
    hub.remove(&work());
    assert!(!is_held(&mut hub));
}

#[test]
fn a_foreground_deletion_waits_for_no_copy_that_is_meant_to_stay() {
    let staged = origin(json!({"staged": {"revision": "r"}}));
    for (change, hold, waits) in [
        (
            json!({"spec": {"preserveResourcesOnDeletion": true}}),
            None,
            false,
        ),
        (
            origin(json!({"onRecreate": "Adopt"})),
            Some(Hold::Successor),
            false,
        ),
        (
            origin(json!({"apiServerUid": "another"})),
            Some(Hold::Restored),
            false,
        ),
        (
            json!({"spec": {"suspendDispatching": true}}),
            Some(Hold::Suspended),
            true,
        ),
        (staged, None, true),
    ] {
        let mut hub = being_deleted("foregroundDeletion", change.clone());
        assert_eq!(decision(&mut hub).unwrap().hold, hold, "{change}");
        let terminating = json!({"metadata": {"deletionTimestamp": NOW}});
        if hold.is_none() {
            edit(&mut hub, &work(), terminating);
        }
        assert_eq!(is_held(&mut hub), waits, "{change}");
    }
}

#[test]
fn a_template_that_another_finalizer_holds_keeps_its_copy() {
    let mut hub = being_deleted("example.com/hold", json!({}));
    assert_eq!(decision(&mut hub), None);
    assert!(!is_held(&mut hub));
}
