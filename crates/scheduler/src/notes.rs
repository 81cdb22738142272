//! What a decision has to say about its clusters, and when it is to be made again.

use std::collections::BTreeMap;
use std::fmt;

use flotilla_api::text;
use jiff::{SignedDuration, Timestamp};

/// These two keep a message as short for a thousand clusters as for ten.
const CLUSTERS_PER_NOTE: usize = 4;
const NOTES_PER_MESSAGE: usize = 6;

#[derive(Default)]
pub(crate) struct Notes<'a> {
    /// The clusters that each note is about.
    notes: BTreeMap<String, Vec<&'a str>>,
    pub(crate) recheck: Option<Timestamp>,
}

impl<'a> Notes<'a> {
    pub(crate) fn add(&mut self, cluster: &'a str, note: impl fmt::Display) {
        let clusters = self.notes.entry(note.to_string()).or_default();
        clusters.push(cluster);
    }

    pub(crate) fn recheck_at(&mut self, time: Timestamp) {
        self.recheck = Some(self.recheck.map_or(time, |earlier| earlier.min(time)));
    }
}

/// `c: one note; a, b: another`. The rarest comes first, since that tends to be the news.
impl fmt::Display for Notes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut notes: Vec<_> = self.notes.iter().collect();
        notes.sort_by_key(|(_, clusters)| (clusters.len(), clusters.first().copied()));
        let (shown, hidden) = notes.split_at(notes.len().min(NOTES_PER_MESSAGE));
        let mut parts: Vec<_> = (shown.iter())
            .map(|(note, clusters)| format!("{}: {note}", some_of(*clusters)))
            .collect();
        let others: usize = hidden.iter().map(|(_, clusters)| clusters.len()).sum();
        parts.extend((others > 0).then(|| format!("{others} more for other causes")));
        f.write_str(&parts.join("; "))
    }
}

pub(crate) fn some_of(clusters: impl IntoIterator<Item = impl fmt::Display>) -> String {
    text::list(clusters, CLUSTERS_PER_NOTE)
}

/// The end of a wait. `None` if that is beyond the end of time, as a policy may ask.
pub(crate) fn after(start: Timestamp, seconds: i64) -> Option<Timestamp> {
    let wait = SignedDuration::from_secs(seconds.max(0));
    start.checked_add(wait).ok()
}
