//! Churns templates and policies on real API servers while processes are killed and frozen.
//!
//! It judges deletions by what it asked for itself, never by what Flotilla says of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{App, Fleet, eventually, says};

/// The churn removes copies at a rate that the brake is there to stop.
pub const CONTROLLER_ARGS: [&str; 1] = ["--brake-count=1000000"];
const CLUSTERS: [&str; 3] = ["cluster1", "cluster2", "cluster3"];
/// Every subset of the clusters divides it evenly.
const UNIT: i64 = 6;
const APPS: usize = 6;
const ACTIONS_BETWEEN_FAULTS: u32 = 12;

#[derive(Debug, Default)]
pub struct Tally {
    pub actions: u32,
    pub controller_kills: u32,
    pub hub_restarts: u32,
    pub freezes: u32,
    pub deletions_seen: u32,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            actions,
            controller_kills,
            hub_restarts,
            freezes,
            deletions_seen,
        } = self;
        write!(
            f,
            "{actions} user actions, {controller_kills} controller kills, {hub_restarts} hub restarts, "
        )?;
        write!(
            f,
            "{freezes} member freezes; {deletions_seen} copies deleted, all asked for"
        )
    }
}

/// What has been asked for one app.
struct Subject<'a> {
    app: App<'a>,
    /// Only its placement changes, so it must never have fewer ready replicas.
    only_moves: bool,
    replicas: Option<i64>,
    image: u32,
    clusters: Vec<&'static str>,
    /// Clusters that its policy has left out since their copy was made.
    dismissed: BTreeSet<&'static str>,
    /// The UID of each cluster's copy, and of that copy's template.
    copies: BTreeMap<&'static str, [String; 2]>,
}

struct Soak<'a> {
    fleet: &'a Fleet,
    rng: fastrand::Rng,
    subjects: Vec<Subject<'a>>,
    deleted_templates: BTreeSet<String>,
    frozen: Option<&'static str>,
    tally: Tally,
}

/// Runs for at least `duration` and through one fault of each kind, then waits for convergence.
pub fn soak(fleet: &Fleet, duration: Duration, seed: u64) -> Result<Tally> {
    let first = App::new(fleet, "soak")?;
    let subject = |index: usize| Subject {
        app: first.sibling(&format!("app{index}")),
        only_moves: index < 2,
        replicas: Some(UNIT),
        image: 1,
        clusters: CLUSTERS[..2].to_vec(),
        dismissed: BTreeSet::new(),
        copies: BTreeMap::new(),
    };
    let (rng, subjects) = (
        fastrand::Rng::with_seed(seed),
        (0..APPS).map(subject).collect(),
    );
    let mut soak = Soak {
        fleet,
        rng,
        subjects,
        deleted_templates: BTreeSet::new(),
        frozen: None,
        tally: Tally::default(),
    };
    for Subject { app, clusters, .. } in &soak.subjects {
        app.apply(&[app.policy(&evenly(clusters, 1)), app.deployment(UNIT)])?;
    }
    soak.converge()?;

    let started = Instant::now();
    while started.elapsed() < duration || soak.tally.freezes == 0 {
        for _ in 0..ACTIONS_BETWEEN_FAULTS {
            soak.act()?;
            soak.check_safety()?;
        }
        soak.fault()?;
    }
    (0..ACTIONS_BETWEEN_FAULTS).try_for_each(|_| soak.act())?;
    soak.thaw()?;
    soak.converge()?;
    fleet.hub().settled_writes(Duration::from_secs(6), &[])?;
    Ok(soak.tally)
}

fn evenly(clusters: &[&'static str], each: i64) -> Vec<(&'static str, i64)> {
    clusters.iter().map(|name| (*name, each)).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Soak<'_> {
    fn act(&mut self) -> Result<()> {
        self.tally.actions += 1;
        let rng = &mut self.rng;
        let subject = &mut self.subjects[rng.usize(..APPS)];
        let app = &subject.app;
        match (
            if subject.only_moves { 0 } else { rng.u8(..6) },
            subject.replicas,
        ) {
            (0 | 1, _) => {
                let mask = rng.usize(1..8);
                subject.clusters = (0..3)
                    .filter(|bit| mask >> bit & 1 == 1)
                    .map(|bit| CLUSTERS[bit])
                    .collect();
                subject.dismissed.extend(
                    CLUSTERS
                        .iter()
                        .filter(|name| !subject.clusters.contains(name)),
                );
                app.place(&evenly(&subject.clusters, 1))
            }
            (_, None) => {
                (subject.replicas, subject.image) = (Some(UNIT), 1);
                app.apply(&[app.deployment(UNIT)])
            }
            (2, _) => app.scale(*subject.replicas.insert(UNIT * rng.i64(1..3))),
            (3, _) => {
                subject.image += 1;
                app.set_image(&format!("app:{}", subject.image))
            }
            (4, _) => app
                .hub()
                .run(&[
                    "delete",
                    "rb",
                    &format!("{}-deployment", app.name),
                    "--ignore-not-found",
                    "--wait=false",
                ])
                .map(drop),
            _ => {
                self.deleted_templates.insert(text(
                    &app.hub().object("deploy", &app.name)?["metadata"]["uid"],
                ));
                subject.replicas = None;
                app.hub().delete("deploy", &app.name)
            }
        }
    }

    fn fault(&mut self) -> Result<()> {
        self.thaw()?;
        let Tally {
            controller_kills,
            hub_restarts,
            freezes,
            ..
        } = &mut self.tally;
        match (*controller_kills + *hub_restarts + *freezes) % 3 {
            0 => {
                *controller_kills += 1;
                self.fleet.controller().restart(&CONTROLLER_ARGS)
            }
            1 => {
                *hub_restarts += 1;
                self.fleet.hub().restart(&[])
            }
            _ => {
                *freezes += 1;
                self.fleet
                    .member(self.frozen.insert(CLUSTERS[self.rng.usize(..3)]))
                    .freeze()
            }
        }?;
        // Some moves must get past the brake's settling time, or none would ever be carried out.
        let (started, calm) = (Instant::now(), Duration::from_secs(self.rng.u64(..9)));
        while started.elapsed() < calm {
            self.check_safety()?;
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    fn thaw(&mut self) -> Result<()> {
        self.frozen
            .take()
            .map_or(Ok(()), |name| self.fleet.member(name).thaw())
    }

    fn check_safety(&mut self) -> Result<()> {
        let mut ready = self.look()?;
        // Members are read one after another, so a move can slip between two reads of one look.
        let is_short = |ready: &[i64], subjects: &[Subject]| {
            subjects
                .iter()
                .zip(ready)
                .position(|(it, ready)| it.only_moves && *ready < UNIT)
        };
        if self.frozen.is_none() && is_short(&ready, &self.subjects).is_some() {
            ready = self
                .look()?
                .into_iter()
                .zip(ready)
                .map(|(again, before)| again.max(before))
                .collect();
            let short = is_short(&ready, &self.subjects);
            ensure!(
                short.is_none(),
                "a move left app{short:?} with too few ready replicas: {ready:?}"
            );
        }
        Ok(())
    }

    /// Checks each copy that has gone since the last look, and returns each app's ready replicas.
    fn look(&mut self) -> Result<Vec<i64>> {
        let mut ready = vec![0; APPS];
        for cluster in CLUSTERS
            .into_iter()
            .filter(|name| Some(*name) != self.frozen)
        {
            let found = self.subjects[0].app.member(cluster).list("deploy")?;
            for (subject, ready) in self.subjects.iter_mut().zip(&mut ready) {
                let copy = found
                    .iter()
                    .find(|copy| copy["metadata"]["name"] == *subject.app.name);
                *ready += copy
                    .and_then(|copy| copy["status"]["readyReplicas"].as_i64())
                    .unwrap_or(0);
                let now = copy.map(|copy| {
                    let meta = &copy["metadata"];
                    [
                        text(&meta["uid"]),
                        text(&meta["annotations"]["resourcetemplate.karmada.io/uid"]),
                    ]
                });
                if let Some([uid, template]) = subject.copies.remove(cluster)
                    && now.as_ref().is_none_or(|[present, _]| *present != uid)
                {
                    self.tally.deletions_seen += 1;
                    let was_asked_for = self.deleted_templates.contains(&template)
                        || subject.dismissed.contains(cluster);
                    ensure!(
                        was_asked_for,
                        "{} was deleted in {cluster} for no reason",
                        subject.app.name
                    );
                    subject
                        .dismissed
                        .retain(|name| *name != cluster || !subject.clusters.contains(name));
                }
                subject.copies.extend(now.map(|now| (cluster, now)));
            }
        }
        Ok(ready)
    }

    fn converge(&mut self) -> Result<()> {
        for Subject {
            app,
            replicas,
            image,
            clusters,
            ..
        } in &self.subjects
        {
            eventually(&format!("{} is as asked", app.name), || {
                let Some(replicas) = replicas else {
                    return app.is_gone();
                };
                app.has_split(&evenly(clusters, replicas / clusters.len() as i64))?;
                for cluster in clusters {
                    ensure!(
                        app.image_in(cluster)? == format!("app:{image}"),
                        "{cluster} has an old image"
                    );
                }
                ensure!(app.works()?.len() == clusters.len(), "a Work is left over");
                let ready =
                    app.hub().object("deploy", &app.name)?["status"]["readyReplicas"].as_i64();
                ensure!(
                    ready.context("the hub shows no ready replicas")? == *replicas,
                    "the hub's count is wrong"
                );
                says(&app.binding()?, "FullyApplied", "True", "")
            });
        }
        self.check_safety()
    }
}
