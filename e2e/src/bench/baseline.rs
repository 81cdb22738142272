//! Latency, a burst and a restart, each beside the floor: a client that does the copying itself.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_sandbox::Workloads;
use kube::api::{DeleteParams, ListParams};
use kube::core::Request;

use super::rig::{Rig, median, millis};
use super::{Report, load, usage};
use crate::block_on;

const SINGLES: u32 = 30;

struct Floor {
    latency: Duration,
    burst: Duration,
    /// Of the API servers and etcd.
    cpu_each: Duration,
}

pub(super) fn run(count: u32, report: &mut Report) -> Result<()> {
    let rig = Rig::start(3, Workloads::Stored, report)?;
    report.progress("the floor");
    let floor = floor(&rig, count)?;
    report.add("floor: median latency", millis(floor.latency), "ms");
    report.add("floor: burst delivered", floor.burst.as_secs_f64(), "s");
    report.add(
        "floor: servers' CPU per workload",
        millis(floor.cpu_each),
        "ms",
    );

    rig.fleet.controller().restart(&[])?;
    let (singles, arrivals) = (rig.tenant("singles")?, rig.tenant("burst")?);
    rig.settle()?;
    report
        .add("memory, idle", usage::resident(rig.pid()?)?, "MiB")
        .at_most(25.0);

    let times = (0..SINGLES).map(|n| block_on(rig.deliver("singles", &format!("w{n}"), &singles)));
    let latency = median(times.collect::<Result<_>>()?);
    let burst = rig.burst("burst", count, &arrivals, report)?;
    for (name, time, of_floor, target) in [
        ("median latency", latency, floor.latency, 3.0),
        ("burst delivered", burst.delivered, floor.burst, 4.0),
        ("burst settled", burst.settled, floor.burst, 5.5),
        ("own CPU per workload", burst.cpu_each, floor.cpu_each, 0.4),
    ] {
        report.add(name, millis(time), "ms");
        report
            .add(
                format!("{name}, to the floor"),
                time.div_duration_f64(of_floor),
                "x",
            )
            .at_most(target);
    }
    let servers = millis(burst.servers_cpu_each);
    report.add("servers' CPU per workload", servers, "ms");
    report
        .add("hub writes per workload", burst.hub_writes_each, "")
        .at_most(12.0);
    report
        .add("member writes per workload", burst.member_writes_each, "")
        .at_most(3.0);
    report.add("memory, peak", burst.peak, "MiB").at_most(48.0);

    let in_members = rig.member_writes()?;
    let writes = rig.hub_writes_of_a_restart()? + rig.member_writes()? - in_members;
    report
        .add("writes caused by a restart", writes as f64, "")
        .at_most(0.0);
    rig.fleet.controller().kill();
    let began = Instant::now();
    rig.fleet.controller().restart(&[])?;
    block_on(rig.deliver("burst", "after-restart", &arrivals))?;
    report
        .add(
            "restart to first delivery",
            began.elapsed().as_secs_f64(),
            "s",
        )
        .at_most(1.5);

    rig.settle()?;
    let times = (0..5).map(|n| explain(&rig, n * count / 5));
    let slowest = times.collect::<Result<Vec<_>>>()?.into_iter().max();
    report
        .add(
            "explain, slowest of 5",
            slowest.unwrap_or_default().as_secs_f64(),
            "s",
        )
        .at_most(1.0);
    Ok(())
}

/// Leaves the controller killed, and no Deployment.
fn floor(rig: &Rig, count: u32) -> Result<Floor> {
    let arrivals = rig.namespace("floor")?;
    rig.settle()?;
    rig.fleet.controller().kill();
    let collection = &load::deployments("floor");
    let servers = || std::iter::once(&rig.hub).chain(&rig.members);
    let create = |number: u32| async move {
        for server in servers() {
            load::create(server, collection, load::deployment(&format!("w{number}"))).await?;
        }
        Ok(())
    };
    block_on(async {
        let mut times = Vec::new();
        for number in 0..SINGLES {
            let began = Instant::now();
            create(number).await?;
            arrivals.count(number + 1).await?;
            times.push(began.elapsed());
        }
        let (began, cpu_before) = (Instant::now(), rig.servers_cpu()?);
        load::for_each(SINGLES..SINGLES + count, create).await?;
        arrivals.count(SINGLES + count).await?;
        let floor = Floor {
            latency: median(times),
            burst: began.elapsed(),
            cpu_each: (rig.servers_cpu()? - cpu_before) / count,
        };
        for server in servers() {
            let all = Request::new(collection)
                .delete_collection(&DeleteParams::default(), &ListParams::default())?;
            server.request_text(all).await?;
        }
        Ok(floor)
    })
}

/// These members start no pods, so there is a cause to look for.
fn explain(rig: &Rig, number: u32) -> Result<Duration> {
    let began = Instant::now();
    let output = rig
        .fleet
        .flotilla(&["explain", &format!("deploy/w{number}"), "-n", "burst"])?;
    ensure!(!output.stdout.is_empty(), "{output}");
    Ok(began.elapsed())
}
