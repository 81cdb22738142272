//! One process and one real hub, with many simulated members and ever more Works.

use std::time::{Duration, Instant};

use anyhow::Result;
use flotilla_sandbox::Workloads;
use serde_json::{Value, json};

use super::rig::Rig;
use super::simulated::{GROUP_LABEL, GROUPS, Members};
use super::{Report, load, usage};
use crate::block_on;

const NAMESPACE: &str = "fleet";
const IDLE: Duration = Duration::from_secs(20);

pub(super) fn run(workloads: u32, members: u32, report: &mut Report) -> Result<()> {
    let rig = Rig::start(0, Workloads::Stored, report)?;
    let per_group = members / GROUPS;
    let members = Members::start(&rig, per_group * GROUPS, 0)?;
    report.progress(format_args!(
        "joining {} simulated members",
        per_group * GROUPS
    ));
    members.join(&rig)?;
    rig.namespace(NAMESPACE)?;
    let (policies, deployments) = (load::policies(NAMESPACE), load::deployments(NAMESPACE));
    block_on(load::for_each(0..GROUPS, |group| {
        load::create(&rig.hub, &policies, policy(group))
    }))?;
    rig.settle()?;
    report.add("no workloads: memory", usage::resident(rig.pid()?)?, "MiB");

    let mut created = 0;
    let mut grow_to = |count: u32| {
        let numbers = std::mem::replace(&mut created, count)..count;
        block_on(load::for_each(numbers, |number| {
            let mut deployment = load::deployment(&format!("w{number}"));
            deployment["metadata"]["labels"] = json!({GROUP_LABEL: (number % GROUPS).to_string()});
            load::create(&rig.hub, &deployments, deployment)
        }))?;
        block_on(members.await_deployments(count * per_group))
    };
    for count in [workloads / 10, workloads / 2, workloads] {
        let works = format!("{} Works, simulated members", count * per_group);
        report.progress(format_args!("growing to {works}"));
        let (began, cpu) = (Instant::now(), rig.cpu()?);
        grow_to(count - 1)?;
        let settled = rig.settle()?.0 - began;
        report.add(
            format!("{works}: grown to it in"),
            settled.as_secs_f64(),
            "s",
        );
        let cpu = (rig.cpu()? - cpu).as_secs_f64();
        report.add(format!("{works}: own CPU for that"), cpu, "s");
        let servers = usage::resident_of_servers(rig.fleet.sandbox().dir())?;
        report.add(format!("{works}: memory of the hub"), servers, "MiB");
        report
            .add(
                format!("{works}: memory, peak"),
                usage::peak(rig.pid()?)?,
                "MiB",
            )
            .at_most(1024.0);

        // The last workload of each size is the one that a new process has to deliver.
        rig.fleet.controller().kill();
        let began = Instant::now();
        rig.fleet.controller().restart(&[])?;
        grow_to(count)?;
        report
            .add(
                format!("{works}: restart to first delivery"),
                began.elapsed().as_secs_f64(),
                "s",
            )
            .at_most(60.0);
    }

    rig.settle()?;
    let in_members = members.writes();
    let writes = rig.hub_writes_of_a_restart()? + members.writes() - in_members;
    report
        .add("writes caused by a restart", writes as f64, "")
        .at_most(0.0);
    let cpu = rig.cpu()?;
    std::thread::sleep(IDLE);
    report.add(
        "own CPU at rest, of one core",
        100.0 * (rig.cpu()? - cpu).div_duration_f64(IDLE),
        "%",
    );
    report
        .add(
            "memory after a restart, peak",
            usage::peak(rig.pid()?)?,
            "MiB",
        )
        .at_most(1024.0);
    Ok(())
}

/// Copies one group's Deployments to all its members.
fn policy(group: u32) -> Value {
    let selector = json!({"matchLabels": {GROUP_LABEL: group.to_string()}});
    let mut policy = load::policy(&format!("group{group}"), "");
    policy["spec"]["resourceSelectors"][0]["labelSelector"] = selector.clone();
    policy["spec"]["placement"] = json!({"clusterAffinity": {"labelSelector": selector}});
    policy
}
