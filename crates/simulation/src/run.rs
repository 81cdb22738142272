//! The course of one history: the episodes, the end of the faults, and what must then hold.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{Removal, RolloutPhase, names};
use flotilla_model::{Backup, Cascade, Model, remove_finalizer};
use flotilla_runtime::Site;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::checks::convergence;
use crate::checks::safety::Permits;
use crate::fleet::Fleet;
use crate::history::{Action, Episode, RolloutAction};
use crate::manifests::{HOLD, has_a_bad_image};
use crate::objects::works_kind;
use crate::sabotage::Sabotage;
use crate::setup::{CLUSTERS, Claims, Setup, Weights, Workload};
use crate::world::World;
use crate::{processes, user};

/// A rollout may need a good image, a resumption and an approval. A confirmation is for one count
/// of replicas, so each cluster may need two.
const MOST_REQUESTS_TO_A_PERSON: usize = 2 * CLUSTERS.len();
/// Longer than the policy's toleration and the retries after it. Timers never end in an outage.
const FAILOVER_TIME: SignedDuration = SignedDuration::from_secs(150);

/// A fleet in which `web` runs as its policy says. Many histories begin with the same one.
pub(crate) fn prepare(setup: Setup, sabotage: Sabotage) -> Result<Fleet, String> {
    let mut world = World::new(Fleet::new(setup, sabotage));
    world.act(Action::Place(setup.weights))?;
    world.act(Action::Recreate(Cascade::Background))?;
    converge(&mut world)?;
    let mut fleet = world.fleet;
    for member in &mut fleet.members {
        member.is_full = sabotage == Sabotage::FalseHealth;
    }
    Ok(fleet)
}

pub(crate) fn run(world: &mut World, episodes: &[Episode]) -> Result<(), String> {
    // The processes have only just started, and fill their caches first.
    world.run_for(SignedDuration::ZERO)?;
    let mut backup = HubBackup::of(&world.fleet);
    for episode in episodes {
        world.rng.seed(episode.seed.into());
        world.is_lossy = episode.is_lossy;
        world.data.write(&world.fleet);
        world.act(episode.action)?;
        if episode.action == Action::BackUp {
            backup = HubBackup::of(&world.fleet);
        }
        for _ in 0..episode.steps {
            if !world.step()? {
                break;
            }
        }
    }
    end_faults(world)?;
    end_outages(world)?;
    converge(world)?;
    if let Some(backup) = backup {
        restore(world, backup)?;
    }
    let has_crashed = episodes.iter().any(|it| it.action == Action::Crash);
    check_silence(world, has_crashed)
}

/// Ends all but outages. Touches the policy only if it asks for a standstill, since an edit could
/// wake what is stuck.
fn end_faults(world: &mut World) -> Result<(), String> {
    let (fleet, mut actions) = (&mut world.fleet, Vec::new());
    let objects = fleet.objects.clone();
    fleet.note(|| "the faults stop".to_owned());
    world.is_lossy = false;
    for (cluster, member) in fleet.members.iter_mut().enumerate() {
        (member.is_full, member.is_behind_a_gateway) = (false, false);
        let stored = fleet.model.get(&objects.clusters[cluster]);
        if stored.is_some_and(|it| it["spec"]["taints"][0].is_object()) {
            actions.push(Action::ToggleTaint(cluster));
        }
    }
    fleet
        .model
        .delete(&objects.broad_policy, Cascade::Background);
    fleet
        .model
        .edit(&objects.web.binding, |it| remove_finalizer(it, HOLD));
    let policy = fleet.get(&objects.policy);
    if policy.is_none() || fleet.weights == [0; 3] {
        actions.push(Action::Place(fleet.setup.weights));
    }
    if policy.is_some_and(|it| it["spec"]["suspension"]["dispatching"] == true) {
        actions.push(Action::Suspend(false));
    }
    actions.into_iter().try_for_each(|action| world.act(action))
}

/// Where failover is due, it must happen before the cluster is back.
fn end_outages(world: &mut World) -> Result<(), String> {
    let (setup, members, weights) = (world.fleet.setup, world.fleet.members, world.fleet.weights);
    let down: Vec<usize> = (0..CLUSTERS.len())
        .filter(|it| members[*it].is_down)
        .collect();
    if let [only] = down[..]
        && setup.fails_over
        && (0..CLUSTERS.len()).any(|it| it != only && weights[it] > 0)
        // What must stop first, or may hold data, can also be waiting for an earlier move.
        && !setup.breaks_first
        && setup.claims == Claims::None
        && setup.workload != Workload::Scripted
        && world.fleet.living(&world.fleet.objects.web.template).is_some()
    {
        world.run_for(FAILOVER_TIME)?;
        convergence::check_failover(&world.fleet, only)?;
    }
    down.into_iter()
        .try_for_each(|it| world.act(Action::ToggleDown(it)))
}

/// Lets the world settle, with a person who does only what Flotilla rightly waits for.
fn converge(world: &mut World) -> Result<(), String> {
    world.settle()?;
    if world.fleet.setup.claims != Claims::None && world.permits.may_avoid_a_cluster() {
        // A workload with data does not fail back by itself.
        let Fleet { model, objects, .. } = &mut world.fleet;
        let now = json!(whole_seconds(model.now));
        model.edit(&objects.web.binding, |it| {
            it["spec"]["rescheduleTriggeredAt"] = now
        });
        world.settle()?;
    }
    for _ in 0..MOST_REQUESTS_TO_A_PERSON {
        let Some(action) = awaited_action(&world.fleet) else {
            break;
        };
        world.data.write(&world.fleet);
        world.act(action)?;
        world.settle()?;
    }
    convergence::check(&world.fleet, world.permits.may_stray)
}

fn awaited_action(fleet: &Fleet) -> Option<Action> {
    let setup = fleet.setup;
    let may_be_held = setup.claims != Claims::None || setup.has_neighbours;
    let is_held = |cluster: &usize| {
        let mut marks = fleet.works(*cluster).filter_map(|work| work.mark());
        marks.any(|mark| Removal::awaits_confirmation(&mark))
    };
    if may_be_held {
        return (0..CLUSTERS.len()).find(is_held).map(Action::Confirm);
    }
    if fleet.template().is_some_and(has_a_bad_image) {
        return Some(Action::NewImage);
    }
    match fleet.binding()?.rollout()?.phase {
        RolloutPhase::AwaitingApproval => Some(Action::Rollout(RolloutAction::Approve)),
        RolloutPhase::Paused | RolloutPhase::Halted | RolloutPhase::RolledBack => {
            Some(Action::Rollout(RolloutAction::Resume))
        }
        _ => None,
    }
}

struct HubBackup {
    objects: Backup,
    weights: Weights,
    works: [Vec<Value>; 3],
}

impl HubBackup {
    fn of(fleet: &Fleet) -> Option<Self> {
        fleet.setup.is_restored.then(|| Self {
            objects: fleet.model.backup(&Site::Hub),
            weights: fleet.weights,
            works: work_generations(&fleet.model),
        })
    }
}

/// The UID and generation of each Work, by cluster.
fn work_generations(model: &Model) -> [Vec<Value>; 3] {
    CLUSTERS.map(|cluster| {
        let all = model.list(&Site::Hub, works_kind());
        let own = all.filter(|(at, _)| names::cluster_of(&at.namespace) == Some(cluster));
        let metadata = own.map(|(_, work)| &work.value["metadata"]);
        metadata
            .map(|it| json!([it["uid"], it["generation"]]))
            .collect()
    })
}

/// A restored hub writes nothing to a member that has seen more, until a person accepts its version.
fn restore(world: &mut World, backup: HubBackup) -> Result<(), String> {
    let fleet = &mut world.fleet;
    fleet.note(|| "the hub is restored".to_owned());
    let latest = work_generations(&fleet.model);
    world.is_ahead = [0, 1, 2].map(|cluster| latest[cluster] != backup.works[cluster]);
    fleet.model.restore(&backup.objects);
    fleet.weights = backup.weights;
    world.permits = Permits::of_a_restored_hub();
    if world.rng.bool() {
        world.processes = processes::start(fleet);
    }
    end_faults(world)?;
    world.run_for(FAILOVER_TIME)?;
    world.is_ahead = [false; 3];
    for _ in 0..MOST_REQUESTS_TO_A_PERSON {
        world
            .fleet
            .note(|| "USER: accepts the hub's version".to_owned());
        if !user::accept_the_hubs_version(&mut world.fleet) {
            break;
        }
        world.settle()?;
    }
    converge(world)
}

/// Planning every key again, after a restart or a sweep, writes nothing.
fn check_silence(world: &mut World, restarts: bool) -> Result<(), String> {
    world.fleet.note(|| "one more round".to_owned());
    let (writes, now) = (world.writes, world.fleet.model.now);
    if restarts {
        world.processes = processes::start(&world.fleet);
    } else {
        (world.processes.iter_mut()).for_each(|it| it.process.sweep(now));
    }
    world.settle()?;
    match world.writes == writes {
        true => Ok(()),
        false => Err("one more round wrote something".to_owned()),
    }
}
