//! The controller's processes, and the agent of a Pull cluster.

use std::sync::Arc;

use flotilla_model::Process;
use flotilla_runtime::Controller;

use crate::fleet::Fleet;
use crate::sabotage::Sabotage;
use crate::setup::CLUSTERS;

/// No copy depends on these until the hub is restored, so most histories save their time.
const RARELY_RUN: [&str; 7] = [
    "customization-status",
    "epoch",
    "keeper",
    "override-status",
    "policy-status",
    "rebalancer",
    "recorder",
];
/// More than the copies of `web` that a history removes from one cluster at once, and fewer than
/// the neighbours.
const BRAKE_COUNT: usize = 3;

pub(crate) struct Running {
    pub(crate) process: Process,
    /// The cluster whose agent it is.
    pub(crate) agent: Option<usize>,
}

pub(crate) fn start(fleet: &Fleet) -> Vec<Running> {
    let (setup, model) = (fleet.setup, &fleet.model);
    let mut settings = flotilla_binding::Settings::default();
    if setup.has_neighbours && fleet.sabotage != Sabotage::NoBrake {
        settings.brake_count = BRAKE_COUNT;
    }
    let needed = |mut role: Vec<Arc<dyn Controller>>| {
        role.retain(|it| setup.is_restored || !RARELY_RUN.contains(&it.name()));
        role.retain(|it| fleet.sabotage != Sabotage::NoRecord || it.name() != "recorder");
        role
    };
    // The others of its role would probe members, which `kubernetes` stands in for.
    let mut keeper = flotilla_cluster::controllers();
    keeper.retain(|it| it.name() == "keeper");
    let roles = [
        flotilla_detector::controllers(Default::default()),
        flotilla_scheduler::controllers(),
        [
            flotilla_binding::controllers(settings),
            flotilla_rollout::controllers(),
        ]
        .concat(),
        flotilla_execution::controllers(),
        [flotilla_status::controllers(), keeper].concat(),
    ];
    let roles = roles.map(needed);
    let on_the_hub = if setup.is_split {
        roles.to_vec()
    } else {
        vec![roles.concat()]
    };
    let on_the_hub = on_the_hub.into_iter().map(|controllers| Running {
        process: Process::start(controllers, model),
        agent: None,
    });
    let agent = setup.pull.map(|cluster| Running {
        process: Process::start_agent(
            CLUSTERS[cluster],
            needed(flotilla_execution::controllers()),
            model,
        ),
        agent: Some(cluster),
    });
    on_the_hub.chain(agent).collect()
}
