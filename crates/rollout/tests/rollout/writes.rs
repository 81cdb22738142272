//! What the two controllers write, and what happens when the hub refuses a revision.

use flotilla_api::RolloutPhase::{Complete, Progressing};
use flotilla_api::{PolicyRef, Reason, conditions};
use flotilla_model::{Host, Model, Response, Restless};
use flotilla_runtime::{Cause, Failure, Write};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first};

/// Lists the kind of each write, and refuses those of one kind.
struct Observer<'a> {
    model: &'a mut Model,
    refused: &'a str,
    kinds: Vec<String>,
}

impl Host for Observer<'_> {
    type Error = Restless;

    fn model(&mut self) -> &mut Model {
        self.model
    }

    fn write(&mut self, write: &Write) -> Result<Response, Restless> {
        let kind = write.target.kind.name();
        self.kinds.push(kind.to_owned());
        Ok(match kind == self.refused {
            true => Err(Failure::new(Cause::Invalid, "too large")),
            false => self.model.perform(&write.target, &write.action),
        })
    }
}

fn run(hub: &mut Hub, refused: &str) -> Vec<String> {
    let mut observer = Observer {
        model: &mut hub.model,
        refused,
        kinds: Vec::new(),
    };
    hub.process.run(&mut observer).unwrap();
    observer.kinds.sort();
    observer.kinds
}

#[test]
fn a_change_costs_only_its_works_without_stages_and_one_write_of_each_thing_with_them() {
    let mut plain = Hub::running(Value::Null);
    plain.edit_image("v2");
    assert_eq!(run(&mut plain, ""), ["Work"; 3]);

    let mut staged = Hub::running(canary_first("Halt"));
    staged.edit_shares(&[("a", 2), ("b", 2), ("c", 2)]);
    assert_eq!(
        run(&mut staged, ""),
        ["ResourceBinding", "Work", "Work", "Work"]
    );
    staged.report_all();
    staged.edit_image("v2");
    let writes = run(&mut staged, "");
    let count = |kind| writes.iter().filter(|it| *it == kind).count();
    // The revision, the next state of the record, and the deletion of the state before it.
    assert_eq!(
        (count("ControllerRevision"), count("Work")),
        (3, 1),
        "{writes:?}"
    );

    let mut restarted = staged.clone();
    assert_eq!(run(&mut restarted, ""), [""; 0]);
}

#[test]
fn a_revision_that_the_hub_refuses_goes_nowhere_and_the_binding_says_so_until_it_is_stored() {
    let mut hub = Hub::running(canary_first("Halt"));
    let rendered =
        |hub: &Hub| conditions::find(hub.binding().conditions(), conditions::RENDERED).cloned();
    hub.edit_image("v2");
    run(&mut hub, "ControllerRevision");
    let said = rendered(&hub).unwrap();
    assert_eq!(
        (said.status.as_str(), Reason::of(&said)),
        ("False", Reason::RevisionNotKept)
    );
    assert!(said.message.ends_with("too large"), "{}", said.message);
    assert_eq!(
        (hub.status().phase, hub.image("a")),
        (Complete, "v1".into())
    );

    hub.wait(30);
    hub.expect(Progressing, ["v2", "v1", "v1"]);
    assert_eq!(rendered(&hub), None);
}

#[test]
fn a_refused_revision_gives_way_to_a_failure_that_stops_every_revision_and_ends_with_the_rollout() {
    let mut hub = Hub::running(canary_first("Halt"));
    let cause = |hub: &mut Hub| {
        run(hub, "ControllerRevision");
        conditions::find(hub.binding().conditions(), conditions::RENDERED).map(Reason::of)
    };
    let require = |hub: &mut Hub, overrides: Vec<PolicyRef>| {
        let mut binding = hub.binding();
        binding.set_dependent_overrides(overrides);
        hub.model.put(json!(binding));
    };
    hub.edit_image("v2");
    assert_eq!(cause(&mut hub), Some(Reason::RevisionNotKept));

    let (namespace, name) = ("shop".into(), "absent".into());
    require(&mut hub, vec![PolicyRef { namespace, name }]);
    assert_eq!(cause(&mut hub), Some(Reason::DependentOverrideMissing));
    require(&mut hub, Vec::new());
    assert_eq!(cause(&mut hub), Some(Reason::RevisionNotKept));

    hub.set_rollout(Value::Null);
    assert_eq!((cause(&mut hub), hub.image("c")), (None, "v2".into()));
}

#[test]
fn a_script_that_fails_only_on_what_runs_is_named_on_the_binding() {
    let mut hub = Hub::running(Value::Null);
    let revise = "function ReviseReplica(obj, n)
        if obj.spec.template.spec.containers[1].image == 'v1' then error('too old') end
        obj.spec.replicas = n
        return obj
    end";
    hub.model.put(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": "web"},
        "spec": {
            "target": {"apiVersion": "apps/v1", "kind": "Deployment"},
            "customizations": {"replicaRevision": {"luaScript": revise}},
        },
    }));
    hub.edit_image("v2");
    hub.set_rollout(canary_first("Halt"));
    let binding = hub.binding();
    let said = conditions::with_status(binding.conditions(), conditions::RENDERED, "False");
    assert!(said.unwrap().message.contains("too old"), "{said:?}");
    assert_eq!(hub.image("a"), "v1");
    let retry = hub.process.next_timer().unwrap();
    assert!(retry < hub.model.now + SignedDuration::from_secs(10));
}
