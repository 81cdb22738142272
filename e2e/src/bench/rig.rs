//! A fleet to measure, and the measurements that several scenarios share.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_sandbox::Workloads;
use k8s_openapi::api::core::v1::LimitRange;
use kube::api::ListParams;
use kube::core::Request;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::load::{self, Arrivals, STALL};
use super::{Report, usage};
use crate::wait::poll;
use crate::{Fleet, FleetOptions, Kubectl, Writes, block_on, condition};

const SILENCE: Duration = Duration::from_secs(4);
/// Each look at the hub's metrics costs it CPU.
const LOOK: Duration = Duration::from_millis(500);
const GLANCE: Duration = Duration::from_millis(200);
/// Leases and Cluster status stay below this many writes from one glance to the next.
const HUM: u64 = 5;

pub(super) struct Rig {
    pub(super) fleet: Fleet,
    pub(super) hub: Client,
    pub(super) members: Vec<Client>,
    workloads: Workloads,
}

/// What one burst took. Times run from its first create call.
pub(super) struct Burst {
    pub(super) delivered: Duration,
    pub(super) settled: Duration,
    pub(super) cpu_each: Duration,
    /// Of the API servers and etcd.
    pub(super) servers_cpu_each: Duration,
    pub(super) hub_writes_each: f64,
    pub(super) member_writes_each: f64,
    pub(super) peak: f64,
}

impl Rig {
    pub(super) fn start(members: usize, workloads: Workloads, report: &Report) -> Result<Self> {
        report.progress(format_args!("starting a hub and {members} real members"));
        let fleet = Fleet::start(&FleetOptions {
            members: vec![workloads; members],
            ..FleetOptions::members(0)
        })?;
        let hub = fleet.hub().client()?;
        let members = fleet
            .members()
            .iter()
            .map(Kubectl::client)
            .collect::<Result<_>>()?;
        Ok(Self {
            fleet,
            hub,
            members,
            workloads,
        })
    }

    /// Creates a namespace on the hub, and waits until the members have it.
    pub(super) fn namespace(&self, name: &str) -> Result<Arrivals> {
        let namespace = json!({"metadata": {"name": name}});
        block_on(load::create(&self.hub, "/api/v1/namespaces", namespace))?;
        for member in self.fleet.members() {
            poll(STALL, || member.object("namespace", name))?;
        }
        block_on(Arrivals::watch(&self.members, name))
    }

    /// The same, with one policy for all its Deployments.
    pub(super) fn tenant(&self, name: &str) -> Result<Arrivals> {
        let arrivals = self.namespace(name)?;
        block_on(load::create(
            &self.hub,
            &load::policies(name),
            load::policy("all", ""),
        ))?;
        Ok(arrivals)
    }

    pub(super) async fn create(&self, namespace: &str, name: String) -> Result<()> {
        load::create(
            &self.hub,
            &load::deployments(namespace),
            load::deployment(&name),
        )
        .await
    }

    /// From the create call until a watch has seen it in every member.
    pub(super) async fn deliver(
        &self,
        namespace: &str,
        name: &str,
        arrivals: &Arrivals,
    ) -> Result<Duration> {
        let began = Instant::now();
        self.create(namespace, name.to_owned()).await?;
        arrivals.of(name).await?;
        Ok(began.elapsed())
    }

    /// Creates `w0`, `w1` and so on, in a namespace that has no Deployment yet.
    pub(super) fn burst(
        &self,
        namespace: &str,
        count: u32,
        arrivals: &Arrivals,
        report: &Report,
    ) -> Result<Burst> {
        let (_, on_hub) = self.settle()?;
        report.progress(format_args!("a burst of {count}"));
        let (in_members, cpu) = (self.member_writes()?, self.cpu()?);
        let servers_cpu = self.servers_cpu()?;
        let began = Instant::now();
        block_on(load::for_each(0..count, |n| {
            self.create(namespace, format!("w{n}"))
        }))?;
        block_on(arrivals.count(count))?;
        let delivered = began.elapsed();
        let each = |writes: u64| writes as f64 / f64::from(count);
        poll(STALL, || {
            let (last_write, after) = self.settle()?;
            let written = after.since(&on_hub);
            report.progress(format_args!("hub writes: {:?}", written.0));
            let burst = Burst {
                delivered,
                settled: last_write - began,
                cpu_each: (self.cpu()? - cpu) / count,
                servers_cpu_each: (self.servers_cpu()? - servers_cpu) / count,
                hub_writes_each: each(written.total() - u64::from(count)),
                member_writes_each: each(self.member_writes()? - in_members),
                peak: usage::peak(self.pid()?)?,
            };
            self.has_reported(namespace, count).map(|()| burst)
        })
    }

    /// Silence alone would pass for settled while a status is held back, or lost.
    fn has_reported(&self, namespace: &str, count: u32) -> Result<()> {
        let all_say = |collection: String, type_: &str| {
            let all = Request::new(collection).list(&ListParams::default())?;
            let list: Value = block_on(self.hub.request(all))?;
            let items = list["items"].as_array().into_iter().flatten();
            let says = |it: &&Value| condition(it, type_)["status"] == "True";
            let found = items.filter(says).count();
            ensure!(found == count as usize, "{found} of {count} are {type_}");
            Ok(())
        };
        all_say(load::bindings(namespace), "FullyApplied")?;
        match self.workloads {
            Workloads::Run => all_say(load::deployments(namespace), "Available"),
            Workloads::Stored => Ok(()),
        }
    }

    /// Waits until the hub has seen no write but events for 4 s. Returns the time of the last.
    pub(super) fn settle(&self) -> Result<(Instant, Writes)> {
        self.await_a_lull()?;
        let (mut last_write, mut known) = (Instant::now(), self.hub_writes()?);
        loop {
            std::thread::sleep(LOOK);
            let (now, writes) = (Instant::now(), self.hub_writes()?);
            if writes.clone().since(&known).without(&["events"]).total() > 0 {
                last_write = now;
            } else if now - last_write >= SILENCE {
                return Ok((last_write, writes));
            }
            known = writes;
        }
    }

    /// A list's resource version counts all the writes to the hub's etcd, and costs next to nothing.
    fn await_a_lull(&self) -> Result<()> {
        let revision = || -> Result<u64> {
            let none = Api::<LimitRange>::all(self.hub.clone());
            let list = block_on(none.list(&ListParams::default()))?;
            Ok(list.metadata.resource_version.unwrap_or_default().parse()?)
        };
        let mut known = revision()?;
        loop {
            std::thread::sleep(GLANCE);
            let now = revision()?;
            if now < std::mem::replace(&mut known, now) + HUM {
                return Ok(());
            }
        }
    }

    /// Restarts the controller, and counts the hub's writes until it has planned everything.
    pub(super) fn hub_writes_of_a_restart(&self) -> Result<u64> {
        let (_, before) = self.settle()?;
        let controller = self.fleet.controller();
        controller.restart(&[])?;
        poll(STALL, || {
            controller.get("/readyz")?;
            std::thread::sleep(SILENCE);
            let depth = controller.metrics()?.sum("flotilla_queue_depth", &[]);
            ensure!(depth == Some(0.0), "{depth:?} keys are still queued");
            Ok(())
        })?;
        Ok(self.settle()?.1.since(&before).total())
    }

    pub(super) fn hub_writes(&self) -> Result<Writes> {
        Ok(self.fleet.hub().writes()?.without(&["clusters/status"]))
    }

    pub(super) fn member_writes(&self) -> Result<u64> {
        let members = self.fleet.members();
        members
            .iter()
            .map(|member| Ok(member.writes()?.total()))
            .sum()
    }

    pub(super) fn pid(&self) -> Result<u32> {
        self.fleet.controller().pid()
    }

    pub(super) fn cpu(&self) -> Result<Duration> {
        usage::cpu(self.pid()?)
    }

    pub(super) fn servers_cpu(&self) -> Result<Duration> {
        usage::cpu_of_servers(self.fleet.sandbox().dir())
    }
}

pub(super) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}

pub(super) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
