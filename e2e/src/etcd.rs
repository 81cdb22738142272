//! Reads and writes a cluster's objects in etcd, past its API server.
//!
//! No finalizer, admission rule or controller has a say there, and objects keep the UIDs that they
//! are given. The API server follows etcd, so it serves the result at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_sandbox::{ChartTools, Cluster};
use serde::{Deserialize, Deserializer};

use crate::Output;

/// What one transaction may hold, within etcd's limits of 128 operations and 1.5 MiB.
const MOST_OPERATIONS: usize = 128;
const MOST_BYTES: usize = 1 << 20;

type Bytes = Vec<u8>;

pub struct Etcd<'a> {
    cluster: &'a Cluster,
    etcdctl: PathBuf,
}

/// Everything that a cluster held at one moment, by key.
pub struct Checkpoint(BTreeMap<Bytes, Entry>);

#[derive(Deserialize)]
struct Entry {
    #[serde(deserialize_with = "base64")]
    key: Bytes,
    #[serde(default, deserialize_with = "base64")]
    value: Bytes,
    create_revision: u64,
    mod_revision: u64,
}

#[derive(Deserialize)]
struct Answer {
    header: Header,
    #[serde(default)]
    kvs: Vec<Entry>,
}

#[derive(Deserialize)]
struct Header {
    revision: u64,
}

impl<'a> Etcd<'a> {
    pub(crate) fn of(cluster: &'a Cluster) -> Result<Self> {
        let etcdctl = ChartTools::find()?.etcdctl;
        Ok(Self { cluster, etcdctl })
    }

    /// Stores objects under keys such as `configmaps/NAMESPACE/NAME`.
    pub fn put(&self, objects: &[(String, String)]) -> Result<()> {
        let puts = objects.iter().map(|(key, object)| {
            let key = format!("{}{key}", self.prefix());
            operation("put", key.as_bytes(), object.as_bytes())
        });
        self.commit(puts.collect()).map(drop)
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let entries = self.list(&[])?.into_iter();
        Ok(Checkpoint(entries.map(|it| (it.key.clone(), it)).collect()))
    }

    /// Undoes every write since the checkpoint.
    pub fn restore(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let present = self.list(&["--keys-only"])?;
        let survivors = checkpoint.keys_where(&present, |now, then| now.create_revision <= then);
        let has_lost_some = survivors.len() < checkpoint.0.len();
        self.undo(checkpoint, &present)?;
        if has_lost_some {
            // The garbage collector remembers what was deleted, and would take what that owns.
            self.cluster.restart_controllers()?;
        }
        Ok(())
    }

    fn undo(&self, checkpoint: &mut Checkpoint, present: &[Entry]) -> Result<()> {
        let is_new = |entry: &Entry| !checkpoint.0.contains_key(&entry.key);
        // One deletion takes a whole range of neighbouring keys, however many a test has made.
        let ranges = present.chunk_by(|one, next| is_new(one) == is_new(next));
        let deletions = ranges.filter(|range| is_new(&range[0])).map(|range| {
            let past_the_last = [&range[range.len() - 1].key[..], &[0]].concat();
            operation("del", &range[0].key, &past_the_last)
        });
        let mut operations: Vec<_> = deletions.collect();
        let deleted = operations.len();

        let unchanged = checkpoint.keys_where(present, |now, then| now.mod_revision == then);
        let mut changed = Vec::from_iter(checkpoint.0.values_mut());
        changed.retain(|it| !unchanged.contains(&it.key[..]));
        operations.extend((changed.iter()).map(|it| operation("put", &it.key, &it.value)));
        let revisions = self.commit(operations)?;
        for (entry, revision) in changed.into_iter().zip(&revisions[deleted..]) {
            entry.mod_revision = *revision;
        }
        Ok(())
    }

    /// Uses as few transactions as etcd allows, and returns the revision of each operation.
    fn commit(&self, operations: Vec<String>) -> Result<Vec<u64>> {
        let mut revisions = Vec::new();
        while revisions.len() < operations.len() {
            let (mut script, mut count) = (String::new(), 0);
            for operation in operations[revisions.len()..].iter().take(MOST_OPERATIONS) {
                if count > 0 && script.len() + operation.len() > MOST_BYTES {
                    break;
                }
                script.push_str(operation);
                count += 1;
            }
            // Blank lines end the conditions, the operations, and the alternative to them.
            let answer = self.run(&["txn"], &format!("\n{script}\n\n"))?;
            revisions.extend(vec![answer.header.revision; count]);
        }
        Ok(revisions)
    }

    /// In the order of their keys.
    fn list(&self, flags: &[&str]) -> Result<Vec<Entry>> {
        let prefix = self.prefix();
        let get = ["get", "--prefix", &prefix];
        Ok(self.run(&[&get[..], flags].concat(), "")?.kvs)
    }

    fn prefix(&self) -> String {
        format!("/{}/", self.cluster.name())
    }

    fn run(&self, args: &[&str], input: &str) -> Result<Answer> {
        let mut command = self.cluster.etcdctl(&self.etcdctl);
        command.args([
            "--dial-timeout=60s",
            "--command-timeout=60s",
            "--write-out=json",
        ]);
        let answer = Output::of(command.args(args), input)?.success()?;
        Ok(serde_json::from_str(&answer)?)
    }
}

impl Checkpoint {
    /// Its keys among `present` that pass a test against the revision at which it last had them.
    fn keys_where<'e>(
        &self,
        present: &'e [Entry],
        test: impl Fn(&Entry, u64) -> bool,
    ) -> BTreeSet<&'e [u8]> {
        let passes =
            |now: &&Entry| (self.0.get(&now.key)).is_some_and(|then| test(now, then.mod_revision));
        present
            .iter()
            .filter(passes)
            .map(|it| &it.key[..])
            .collect()
    }
}

/// A line for `etcdctl txn`, whose words are quoted as in Go. Go has no `\'` there.
fn operation(verb: &str, first: &[u8], second: &[u8]) -> String {
    let quoted = |word: &[u8]| word.escape_ascii().to_string().replace(r"\'", "'");
    format!("{verb} \"{}\" \"{}\"\n", quoted(first), quoted(second))
}

fn base64<'de, D: Deserializer<'de>>(text: D) -> Result<Bytes, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(text)?);
    bytes.map_err(serde::de::Error::custom)
}
