//! Histories under a policy with stages, and what users do in them.
//!
//! Cluster `a` is the canary, and `b` and `c` follow one at a time. Each change that the user makes
//! is a value that was never used before, so a member's objects show which changes they have had.

mod checks;

use flotilla_api::{OverridePolicy, ResourceBinding, RolloutPhase, RolloutRequests, keys};
use flotilla_runtime::{Site, Target};
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::Sabotage;
use crate::history::{self, Action, CLUSTERS, History, Scene};
use crate::kinds::{self, NAME, NAMESPACE};
use crate::server::{Cascade, is_terminating};
use crate::surroundings::replicas;
use crate::world::World;

const CANARY: usize = 0;
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const OVERRIDDEN: &str = "/metadata/labels/overridden";
const SETTING: &str = "/data/key";
const BAD: &str = "bad:";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Staging {
    soak_seconds: u8,
    is_manual: bool,
    rolls_back: bool,
}

/// What only a user with stages does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deed {
    /// Its pods never start.
    BadImage,
    /// Deletes the template, and creates it with a bad image.
    BadSuccessor,
    NewSetting,
    NewOverride,
    Approve,
    Pause,
    Resume,
    Undo,
    /// Takes `rollout` out of the policy, or puts it back.
    ToggleStages,
    /// What a writer of the binding's status does that does not know the field.
    EraseProgress,
}

/// The changes so far, and how far each has really come.
#[derive(Default)]
pub(crate) struct Ledger {
    changes: Vec<Change>,
    is_unstaged: bool,
    /// The copies were let go or the stages were lifted, so a change may go out at once.
    is_void: bool,
    /// Flotilla cannot know at once of a copy that was changed behind its back.
    is_tampered: [bool; 3],
    failure: Option<Failure>,
}

/// A bad image whose rollout has failed, and that no one has asked to try again.
struct Failure {
    image: Value,
    at: Timestamp,
    /// The cluster had not been sent it.
    is_spared: [bool; 3],
}

struct Change {
    pointer: &'static str,
    value: Value,
    /// The cluster has been in the rollout ever since the change was made.
    is_steady: [bool; 3],
    has_arrived: [bool; 3],
    healthy_since: [Option<Timestamp>; 3],
    is_approved: bool,
    /// A person has let it go on although the canary ran no pod of it.
    is_waived: bool,
}

/// Beginnings that chance would seldom come upon, each played to its end.
fn openings() -> impl Strategy<Value = Vec<Scene>> {
    let [bad, lift, erase] =
        [Deed::BadImage, Deed::ToggleStages, Deed::EraseProgress].map(Action::Rollout);
    let (deadline, approve) = (Action::Wait { seconds: 60 }, Action::Rollout(Deed::Approve));
    let actions = prop_oneof![
        6 => Just(vec![]),
        1 => Just(vec![Action::Rollout(Deed::BadSuccessor), approve]),
        1 => Just(vec![Action::Scale(0), bad, deadline]),
        1 => Just(vec![Action::Place([0, 1, 1]), bad]),
        1 => Just(vec![bad, deadline, lift]),
        1 => Just(vec![bad, deadline, deadline, erase, lift]),
    ];
    (actions, any::<u16>().no_shrink()).prop_map(|(actions, seed)| {
        let scene = |action| Scene {
            action,
            steps: 600,
            seed,
            is_lossy: false,
        };
        actions.into_iter().map(scene).collect()
    })
}

pub(crate) fn histories() -> impl Strategy<Value = History> {
    let deed = |deed| Just(Action::Rollout(deed));
    let action = prop_oneof![
        5 => Just(Action::NewImage),
        3 => deed(Deed::BadImage),
        3 => prop_oneof![deed(Deed::NewSetting), deed(Deed::NewOverride)],
        5 => deed(Deed::Approve),
        5 => (10..70u8).prop_map(|seconds| Action::Wait { seconds }),
        3 => prop_oneof![deed(Deed::Pause), deed(Deed::Resume), deed(Deed::Undo), deed(Deed::ToggleStages)],
        2 => prop_oneof![deed(Deed::BadSuccessor), deed(Deed::EraseProgress)],
        2 => Just(Action::Crash),
        8 => history::action(),
    ];
    let steps = prop_oneof![0..60u16, 0..600u16];
    let scene = (
        action,
        steps,
        any::<u16>().no_shrink(),
        proptest::bool::weighted(0.15),
    );
    let scene = scene.prop_map(|(action, steps, seed, is_lossy)| Scene {
        action,
        steps,
        seed,
        is_lossy,
    });
    let staging = (
        prop_oneof![Just(0u8), Just(20u8)],
        any::<bool>(),
        any::<bool>(),
    );
    let scenes = (openings(), proptest::collection::vec(scene, 2..9));
    let scenes = scenes.prop_map(|(opening, rest)| [opening, rest].concat());
    (History::any(), staging, any::<(bool, bool)>(), scenes).prop_map(
        |(
            History { mut setup, .. },
            (soak_seconds, is_manual, rolls_back),
            (is_even, has_dependency),
            scenes,
        )| {
            setup.staging = Some(Staging {
                soak_seconds,
                is_manual,
                rolls_back,
            });
            setup.has_dependency = has_dependency;
            if is_even {
                setup.weights = [1; 3];
            }
            History { setup, scenes }
        },
    )
}

/// Whether a copy has pods that will never start.
pub(crate) fn is_stuck(copy: &Value) -> bool {
    let image = copy.pointer(IMAGE).and_then(Value::as_str);
    image.is_some_and(|image| image.starts_with(BAD)) && replicas(copy) > 0
}

fn holder(pointer: &str, site: Site) -> Target {
    if pointer == SETTING {
        kinds::config_map(site)
    } else {
        kinds::deployment(site)
    }
}

fn override_policy() -> Target {
    Target::hub::<OverridePolicy>(NAMESPACE, NAME)
}

impl World {
    /// The policy's `rollout`.
    pub(crate) fn stages(&self) -> Value {
        let Some(staging) = self.setup.staging.filter(|_| !self.ledger.is_unstaged) else {
            return Value::Null;
        };
        let soak = Some(staging.soak_seconds).filter(|_| self.sabotage != Sabotage::NoSoak);
        let canary = json!({"name": "canary", "targetCluster": {"clusterNames": [CLUSTERS[CANARY]]}, "soakSeconds": soak.unwrap_or(0)});
        let main = json!({
            "name": "main",
            "maxConcurrent": if self.sabotage == Sabotage::NoLimit { 2 } else { 1 },
            "approval": if staging.is_manual { "Manual" } else { "Automatic" },
        });
        let on_failure = if staging.rolls_back {
            "Rollback"
        } else {
            "Halt"
        };
        json!({"stages": [canary, main], "progressDeadlineSeconds": 45, "onFailure": on_failure})
    }

    fn binding(&self) -> Option<ResourceBinding> {
        let binding = self.servers.get(&kinds::binding())?;
        serde_json::from_value(binding.clone())
            .ok()
            .filter(|_| !is_terminating(binding))
    }

    pub(crate) fn do_deed(&mut self, deed: Deed) {
        let fresh = self.servers.version;
        match deed {
            Deed::BadImage => self.change(IMAGE, format!("{BAD}{fresh}")),
            Deed::BadSuccessor => {
                self.act(Action::Recreate(Cascade::Background));
                self.do_deed(Deed::BadImage);
            }
            Deed::EraseProgress => {
                // A failure that is erased in the moment of its writing has yet to count.
                let now = self.servers.now;
                self.ledger.failure.take_if(|it| it.at == now);
                self.servers.edit(&kinds::binding(), |it| {
                    it["status"].as_object_mut().map(|it| it.remove("rollout"));
                });
            }
            Deed::NewSetting => self.change(SETTING, format!("v{fresh}")),
            Deed::NewOverride => self.change(OVERRIDDEN, format!("v{fresh}")),
            Deed::ToggleStages => {
                (self.ledger.is_unstaged, self.ledger.is_void) = (!self.ledger.is_unstaged, true);
                let stages = self.stages();
                (self.servers).edit(&kinds::policy(), |it| {
                    it["spec"]["flotilla"]["rollout"] = stages
                });
            }
            Deed::Approve | Deed::Pause | Deed::Resume | Deed::Undo => self.request(deed),
        }
    }

    fn request(&mut self, deed: Deed) {
        let binding = self.binding().unwrap_or_default();
        let Some(rollout) = binding.rollout() else {
            return;
        };
        let mut requests: RolloutRequests = binding.rollout_requests().about(rollout);
        match deed {
            Deed::Approve => {
                requests.approved = vec!["main".to_owned()];
                requests.untried |= rollout.is_held_untried();
                for change in &mut self.ledger.changes {
                    change.is_approved = true;
                    change.is_waived |= requests.untried;
                }
            }
            Deed::Pause => requests.paused = true,
            Deed::Undo => requests.undo = rollout.good_revisions().next().map(str::to_owned),
            _ => {
                self.ledger.failure = None;
                (requests.paused, requests.undo, requests.retry) =
                    (false, None, rollout.phase.has_failed())
            }
        }
        self.servers.edit(&kinds::binding(), |it| {
            it["metadata"]["annotations"][keys::ROLLOUT] = json!(requests).to_string().into();
        });
    }

    pub(crate) fn new_image(&mut self) {
        self.change(IMAGE, format!("app:{}", self.servers.version));
    }

    fn change(&mut self, pointer: &'static str, value: String) {
        let value = Value::from(value);
        if pointer == OVERRIDDEN {
            let labels = json!([{"operator": "add", "value": {"overridden": value}}]);
            let spec = json!({
                "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
                "overrideRules": [{"overriders": {"labelsOverrider": labels}}],
            });
            if self
                .servers
                .create(&override_policy(), json!({"spec": spec}))
                .is_err()
            {
                self.servers
                    .edit(&override_policy(), |it| it["spec"] = spec);
            }
        } else {
            self.servers.edit(&holder(pointer, Site::Hub), |object| {
                object
                    .pointer_mut(pointer)
                    .into_iter()
                    .for_each(|it| it.clone_from(&value));
            });
        }
        if self.setup.staging.is_none() {
            return;
        }
        let binding = self.binding().unwrap_or_default();
        let is_recorded = |name| {
            binding
                .rollout()
                .is_some_and(|it| it.cluster(name).is_some())
        };
        self.ledger.changes.push(Change {
            pointer,
            value,
            is_steady: CLUSTERS.map(is_recorded),
            has_arrived: [false; 3],
            healthy_since: [None; 3],
            is_approved: false,
            is_waived: false,
        });
    }

    pub(crate) fn note_in_ledger(&mut self, action: Action) {
        match action {
            Action::Delete(Cascade::Orphan) | Action::Recreate(Cascade::Orphan) => {
                self.ledger.is_void = true;
            }
            Action::EditCopy(cluster) | Action::DeleteCopy(cluster) => {
                self.ledger.is_tampered[cluster] = true;
            }
            _ => {}
        }
    }

    /// Does what a rollout rightly waits for a person to do. False if it waits for nothing.
    pub(crate) fn unblock_rollout(&mut self) -> bool {
        let template = self.servers.get(&kinds::deployment(Site::Hub));
        let image = template.and_then(|it| it.pointer(IMAGE)?.as_str());
        let action = match self.binding().and_then(|it| Some(it.rollout()?.phase)) {
            _ if image.is_some_and(|image| image.starts_with(BAD)) => Action::NewImage,
            Some(RolloutPhase::AwaitingApproval) => Action::Rollout(Deed::Approve),
            Some(RolloutPhase::Paused | RolloutPhase::Halted | RolloutPhase::RolledBack) => {
                Action::Rollout(Deed::Resume)
            }
            _ => return false,
        };
        self.act(action);
        true
    }
}
