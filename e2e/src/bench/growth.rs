//! How the costs change with more workloads, policies, tenants, bystanders and status.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_sandbox::Workloads;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::json;

use super::load::{self, STALL};
use super::rig::{Burst, Rig, median, millis};
use super::simulated::Members;
use super::{Report, usage};
use crate::block_on;
use crate::wait::poll;

pub(super) fn bursts(smallest: u32, report: &mut Report) -> Result<()> {
    let mut burst_of = |count: u32| -> Result<Burst> {
        let rig = Rig::start(3, Workloads::Stored, report)?;
        let burst = rig.burst("burst", count, &rig.tenant("burst")?, report)?;
        report.add(
            format!("{count}: time per workload"),
            millis(burst.settled / count),
            "ms",
        );
        report.add(
            format!("{count}: own CPU per workload"),
            millis(burst.cpu_each),
            "ms",
        );
        report.add(
            format!("{count}: servers' CPU per workload"),
            millis(burst.servers_cpu_each),
            "ms",
        );
        report.add(
            format!("{count}: hub writes per workload"),
            burst.hub_writes_each,
            "",
        );
        report.add(format!("{count}: memory, peak"), burst.peak, "MiB");
        Ok(burst)
    };
    let small = burst_of(smallest)?;
    burst_of(3 * smallest)?;
    let large = burst_of(10 * smallest)?;
    let time = (large.settled / 10).div_duration_f64(small.settled);
    report
        .add("time per workload, largest to smallest", time, "x")
        .at_most(1.3);
    let cpu = large.cpu_each.div_duration_f64(small.cpu_each);
    report
        .add("CPU per workload, largest to smallest", cpu, "x")
        .at_most(1.3);
    report
        .add("memory, largest to smallest", large.peak / small.peak, "x")
        .at_most(10.0);
    Ok(())
}

pub(super) fn fairness(count: u32, report: &mut Report) -> Result<()> {
    let rig = Rig::start(3, Workloads::Stored, report)?;
    let (noisy, quiet) = (rig.tenant("noisy")?, rig.tenant("quiet")?);
    block_on(rig.deliver("quiet", "first", &quiet))?;
    report.progress(format_args!(
        "a change each second, beside a burst of {count}"
    ));
    let mut times = Vec::new();
    let burst = async {
        load::for_each(0..count, |n| rig.create("noisy", format!("w{n}"))).await?;
        noisy.count(count).await
    };
    let singles = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            times.push(
                rig.deliver("quiet", &format!("w{}", times.len()), &quiet)
                    .await?,
            );
        }
    };
    block_on(async {
        tokio::select! {
            ended = burst => ended,
            failed = singles => failed,
        }
    })?;
    let slowest = times.iter().max().copied().unwrap_or_default();
    report.add("single changes", times.len() as f64, "");
    report.add("median delivery", median(times).as_secs_f64(), "s");
    report
        .add("slowest delivery", slowest.as_secs_f64(), "s")
        .at_most(1.0);
    Ok(())
}

/// Half select their workload by its name, and half by a label.
pub(super) fn policies(count: u32, report: &mut Report) -> Result<()> {
    let rig = Rig::start(3, Workloads::Stored, report)?;
    let arrivals = rig.namespace("burst")?;
    let collection = load::policies("burst");
    block_on(load::for_each(0..count, |number| {
        let name = format!("w{number}");
        let mut policy = load::policy(&name, &name);
        if number % 2 == 0 {
            let selector = &mut policy["spec"]["resourceSelectors"][0];
            selector["name"] = "".into();
            selector["labelSelector"] = json!({"matchLabels": {"app": name}});
        }
        load::create(&rig.hub, &collection, policy)
    }))?;
    let burst = rig.burst("burst", count, &arrivals, report)?;
    report.add("burst delivered", burst.delivered.as_secs_f64(), "s");
    report.add("burst settled", burst.settled.as_secs_f64(), "s");
    report.add("own CPU per workload", millis(burst.cpu_each), "ms");
    report.add("hub writes per workload", burst.hub_writes_each, "");
    report.add("memory, peak", burst.peak, "MiB");
    Ok(())
}

pub(super) fn bystanders(workloads: u32, report: &mut Report) -> Result<()> {
    let (objects, pods) = (10 * workloads, 50 * workloads);
    let rig = Rig::start(0, Workloads::Stored, report)?;
    rig.tenant("selected")?;
    rig.namespace("unselected")?;
    let memory = || rig.settle().and_then(|_| usage::resident(rig.pid()?));
    let idle = memory()?;

    report.progress(format_args!("{objects} Deployments that no policy selects"));
    block_on(load::for_each(0..objects, |n| {
        rig.create("unselected", format!("w{n}"))
    }))?;
    let with_objects = memory()?;
    report.add(
        format!("memory for {objects} unselected objects"),
        with_objects - idle,
        "MiB",
    );

    let members = Members::start(&rig, 1, pods)?;
    members.join(&rig)?;
    poll(STALL, || {
        let cluster = rig
            .fleet
            .hub()
            .object("clusters.cluster.karmada.io", "simulated0")?;
        let counted = &cluster["status"]["resourceSummary"]["allocated"]["pods"];
        ensure!(counted.is_string(), "its pods are not counted yet");
        Ok(())
    })?;
    report.add(
        format!("memory for {pods} pods of a simulated member"),
        memory()? - with_objects,
        "MiB",
    );
    Ok(())
}

pub(super) fn status(workloads: u32, report: &mut Report) -> Result<()> {
    const FLAPPING: Duration = Duration::from_secs(20);
    // A member's default nodes hold 1,500 pods.
    let count = (workloads / 4).min(700);
    let rig = Rig::start(3, Workloads::Run, report)?;
    let burst = rig.burst("burst", count, &rig.tenant("burst")?, report)?;
    report.add(
        format!("hub writes per workload, of {count} with pods"),
        burst.hub_writes_each,
        "",
    );

    report.progress("one copy's status changes as fast as its member allows");
    let (before, began) = (rig.hub_writes()?, Instant::now());
    let mut changes = 0_u32;
    while began.elapsed() < FLAPPING {
        changes += 1;
        let ready =
            json!({"status": {"readyReplicas": changes % 2, "availableReplicas": changes % 2}});
        let request = Request::new(load::deployments("burst")).patch_subresource(
            "status",
            "w0",
            &PatchParams::default(),
            &Patch::Merge(ready),
        )?;
        block_on(rig.members[0].request_text(request))?;
    }
    let per_second = |count: f64| count / FLAPPING.as_secs_f64();
    let written = rig.hub_writes()?.since(&before).total();
    report.add(
        "changes of one copy's status",
        per_second(changes.into()),
        "/s",
    );
    report.add(
        "hub writes that they cause",
        per_second(written as f64),
        "/s",
    );
    Ok(())
}
