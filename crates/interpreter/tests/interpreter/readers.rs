//! What kubectl, kstatus (which Helm and Flux use) and Argo CD make of a template's status, for
//! generated fleets. The models of their rules judge the copies and the template alike.

use fastrand::Rng;
use flotilla_api::AggregatedStatus;
use flotilla_interpreter::{Fleet, Member, Stages};
use serde_json::{Value, json};

use crate::{interpreter, object};

const KINDS: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];

/// Whether it takes an object's rollout for finished.
type Reader = fn(&Value) -> bool;

struct Seen<'a>(&'a Value);

impl Seen<'_> {
    fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    fn count(&self, field: &str) -> i64 {
        self.0["status"][field].as_i64().unwrap_or(0)
    }

    fn wanted(&self) -> i64 {
        self.0["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut all = self.0["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }

    fn holds(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    fn is_observed(&self) -> bool {
        self.0["metadata"]["generation"] == self.count("observedGeneration")
    }

    fn is_on_delete(&self) -> bool {
        self.0["spec"]["updateStrategy"]["type"] == "OnDelete"
    }

    fn partition(&self) -> Option<i64> {
        self.0["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64()
    }

    fn has_one_revision(&self) -> bool {
        self.0["status"]["currentRevision"] == self.0["status"]["updateRevision"]
    }

    fn has_daemons(&self, fields: &[&str]) -> bool {
        (fields.iter()).all(|it| self.count(it) >= self.count("desiredNumberScheduled"))
    }

    /// Also the rule of `kubectl rollout status`, wherever that has one.
    fn argo(&self) -> bool {
        let (wanted, updated) = (self.wanted(), self.count("updatedReplicas"));
        self.is_observed()
            && match self.kind() {
                "Deployment" => {
                    self.condition("Progressing")["reason"] != "ProgressDeadlineExceeded"
                        && updated >= wanted
                        && self.count("replicas") <= updated
                        && self.count("availableReplicas") >= updated
                }
                "StatefulSet" => {
                    self.count("readyReplicas") >= wanted
                        && match self.partition() {
                            Some(partition) => updated >= wanted - partition,
                            None => self.is_on_delete() || self.has_one_revision(),
                        }
                }
                "DaemonSet" => {
                    self.is_on_delete()
                        || self.has_daemons(&["updatedNumberScheduled", "numberAvailable"])
                }
                _ => self.count("availableReplicas") >= wanted,
            }
    }

    fn kstatus(&self) -> bool {
        let wanted = self.wanted();
        let has = |fields: &[&str]| {
            self.count("replicas") == wanted && fields.iter().all(|it| self.count(it) >= wanted)
        };
        let skips_generation = self.0["status"]["observedGeneration"].is_null();
        (self.is_observed() || skips_generation)
            && !self.holds("Reconciling")
            && !self.holds("Stalled")
            && match self.kind() {
                "Deployment" => {
                    has(&["updatedReplicas", "readyReplicas", "availableReplicas"])
                        && self.condition("Progressing")["reason"] == "NewReplicaSetAvailable"
                        && self.holds("Available")
                }
                "StatefulSet" if self.is_on_delete() => true,
                "StatefulSet" => {
                    has(&["readyReplicas"])
                        && match self.partition() {
                            Some(partition) => self.count("updatedReplicas") >= wanted - partition,
                            None => has(&["currentReplicas"]) && self.has_one_revision(),
                        }
                }
                "DaemonSet" => {
                    !skips_generation
                        && self.has_daemons(&["updatedNumberScheduled", "numberAvailable"])
                }
                _ => has(&["fullyLabeledReplicas", "readyReplicas", "availableReplicas"]),
            }
    }
}

fn template(random: &mut Rng) -> Value {
    let kind = KINDS[random.usize(..KINDS.len())];
    let mut template = object(kind, "");
    let generation = random.i64(1..4);
    template["metadata"] = json!({"generation": generation});
    // An override starts a rollout of a generation that has been observed.
    template["status"] = json!({"observedGeneration": generation - random.i64(0..2)});
    template["spec"] = json!({"replicas": random.i32(0..6)});
    template["spec"]["updateStrategy"] = match (kind, random.u8(..4)) {
        ("StatefulSet" | "DaemonSet", 0) => json!({"type": "OnDelete"}),
        ("StatefulSet", 1 | 2) => json!({"rollingUpdate": {"partition": random.i32(0..3)}}),
        _ => json!({}),
    };
    template
}

/// A copy as its controller might leave it, most often at the end of its rollout.
fn copy(random: &mut Rng, template: &Value, wanted: i64) -> Value {
    let mut copy = template.clone();
    copy["spec"]["replicas"] = wanted.into();
    let kind = Seen(template).kind().to_owned();
    let mut now_and_then = |usual: i64, most: i64| match random.u8(..8) {
        0 => random.i64(0..=most),
        _ => usual.min(most),
    };
    let replicas = now_and_then(wanted, wanted + i64::from(kind != "DaemonSet"));
    let due = (replicas - Seen(template).partition().unwrap_or(0)).max(0);
    let (updated, ready) = (
        now_and_then(due, replicas),
        now_and_then(replicas, replicas),
    );
    let is_over = [replicas, updated, ready] == [wanted; 3];
    let reason = ["ReplicaSetUpdated", "NewReplicaSetAvailable"][usize::from(is_over)];
    let available = ["False", "True"][usize::from(ready >= wanted)];
    let is_replaced = updated == replicas && ready == replicas;
    copy["metadata"]["generation"] = 7.into();
    copy["status"] = json!({
        "observedGeneration": 6 + now_and_then(1, 1),
        "replicas": replicas, "fullyLabeledReplicas": replicas, "updatedReplicas": updated,
        "readyReplicas": ready, "availableReplicas": ready,
        "currentReplicas": if is_replaced { replicas } else { replicas - updated },
        "currentRevision": if is_replaced { "new" } else { "old" }, "updateRevision": "new",
        "desiredNumberScheduled": wanted, "currentNumberScheduled": replicas,
        "updatedNumberScheduled": updated, "numberReady": ready, "numberAvailable": ready,
        "conditions": [
            {"type": "Progressing", "status": "True", "reason": reason},
            {"type": "Available", "status": available},
        ],
    });
    copy
}

#[derive(Debug)]
struct Cluster {
    copy: Value,
    share: i32,
    current: bool,
    ready: bool,
    target: bool,
}

fn clusters(random: &mut Rng, template: &Value, divided: bool) -> Vec<Cluster> {
    let total = Seen(template).wanted() as i32;
    let (count, mut left) = (random.usize(1..4), total);
    let mut clusters = Vec::new();
    for index in 0..count + usize::from(random.u8(..10) == 0) {
        let share = match divided {
            true if index + 1 == count => left,
            true => random.i32(0..=left),
            false => total,
        };
        left -= share.min(left);
        // An override or an autoscaler may set another count.
        let wanted = match random.u8(..4) {
            0 => random.i64(0..8),
            _ => share.into(),
        };
        clusters.push(Cluster {
            copy: copy(random, template, wanted),
            share,
            current: random.u8(..15) > 0,
            ready: random.u8(..15) > 0,
            target: index < count,
        });
    }
    clusters
}

fn aggregated(template: &Value, clusters: &[Cluster], fleet: Fleet) -> Value {
    let interpreter = interpreter(Seen(template).kind());
    let item = |(index, cluster): (usize, &Cluster)| AggregatedStatus {
        cluster_name: format!("c{index}"),
        status: (interpreter.reflect_status(&cluster.copy)).expect("it is reflected"),
        ..Default::default()
    };
    let items: Vec<_> = clusters.iter().enumerate().map(item).collect();
    let members: Vec<_> = (items.iter().zip(clusters))
        .map(|(item, cluster)| Member {
            item,
            current: cluster.current,
            ready: cluster.ready,
            target: cluster.target,
            share: cluster.current.then_some(cluster.share),
        })
        .collect();
    let members = members.as_slice();
    let status = interpreter.aggregate_status(template, &Fleet { members, ..fleet });
    let mut hub = template.clone();
    hub["status"] = status.expect("no script runs").expect("it has a rule");
    hub
}

#[test]
fn a_rollout_reads_as_finished_on_the_hub_when_it_does_in_every_cluster_and_never_before() {
    let readers: [(&str, Reader); 2] = [
        ("Argo CD", |object| Seen(object).argo()),
        ("kstatus", |object| Seen(object).kstatus()),
    ];
    let (mut random, mut finished) = (Rng::with_seed(13), 0);
    for _ in 0..6_000 {
        let template = template(&mut random);
        let fleet = Fleet {
            members: &[],
            settled: random.u8(..15) > 0,
            divided: random.bool(),
            stages: match random.u8(..20) {
                0 => Stages::UnderWay("soaking"),
                1 => Stages::Failed("halted"),
                _ => Stages::Done,
            },
            obstacle: None,
            now: jiff::Timestamp::UNIX_EPOCH,
        };
        let clusters = clusters(&mut random, &template, fleet.divided);
        let hub = aggregated(&template, &clusters, fleet);
        let case = || format!("{hub}\n{fleet:?}\n{clusters:#?}");
        assert_eq!(aggregated(&hub, &clusters, fleet), hub, "{}", case());

        let targets = || clusters.iter().filter(|it| it.target);
        let is_delivered =
            fleet.settled && fleet.stages == Stages::Done && targets().all(|it| it.current);
        let is_calm = clusters.iter().all(|it| it.ready && it.target);
        let all_agree = |it: &Cluster| {
            let copy = Seen(&it.copy);
            readers.iter().all(|(_, reads)| reads(&it.copy))
                && copy.count("replicas") == copy.wanted()
        };
        let is_finished = is_delivered && is_calm && targets().all(all_agree);
        finished += usize::from(is_finished);
        for (reader, reads_as_finished) in readers {
            // What a lost cluster last said is taken to be of pods that are no longer ready.
            let holds = |it: &Cluster| {
                let mut copy = it.copy.clone();
                let serving = ["readyReplicas", "availableReplicas", "numberAvailable"];
                for field in serving.into_iter().filter(|_| !it.ready) {
                    copy["status"][field] = 0.into();
                }
                reads_as_finished(&copy)
            };
            let may = is_delivered && targets().all(holds);
            let does = reads_as_finished(&hub);
            assert!(may || !does, "{reader} ends early: {}", case());
            assert!(does || !is_finished, "{reader} waits: {}", case());
        }
    }
    assert!((600..5_400).contains(&finished), "{finished} finished");
}
