//! A preview as text, in 80 columns wherever names and manifests allow.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use flotilla_api::ObjectId;
use flotilla_api::text::{self, one_line};
use jiff::SignedDuration;

use super::{Action, Change, Preview, Replicas, Wait};

/// Up to the name of an object.
const INDENT: &str = "             ";

impl Display for Preview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.has_differences() {
            writeln!(f, "On the hub")?;
            for change in &self.hub {
                writeln!(f, "{}", heading(change.action, &change.object))?;
            }
            writeln!(f)?;
        }
        for changes in self.changes.chunk_by(|a, b| a.cluster == b.cluster) {
            writeln!(f, "In {}", changes[0].cluster)?;
            changes.iter().try_for_each(|change| change.fmt(f))?;
            writeln!(f)?;
        }
        if !self.waiting.is_empty() {
            writeln!(f, "Left waiting")?;
            let is_alike = |a: &Wait, b: &Wait| a.cluster == b.cluster && a.message == b.message;
            for waits in self.waiting.chunk_by(is_alike) {
                for wait in waits {
                    let object = one_line(&wait.object.to_string());
                    let place = wait.cluster.as_ref().map(|name| format!(" in {name}"));
                    writeln!(f, "  ! {object}{}", place.unwrap_or_default())?;
                }
                wrap(f, &waits[0].message, "      ", "      ")?;
            }
            writeln!(f)?;
        }
        for note in &self.notes {
            wrap(f, note, "Note: ", "      ")?;
            writeln!(f)?;
        }
        wrap(f, &self.summary(), "", "")
    }
}

impl Preview {
    fn summary(&self) -> String {
        if !self.has_differences() {
            return "No differences.".to_owned();
        }
        let counted = [
            (Action::Remove, "TO REMOVE"),
            (Action::Release, "to release"),
            (Action::Create, "to create"),
            (Action::Change, "to change"),
            (Action::Rescale, "to rescale"),
            (Action::Keep, "to keep"),
        ]
        .into_iter()
        .filter_map(|(action, words)| {
            let count = self.changes.iter().filter(|it| it.action == action).count();
            (count > 0).then(|| format!("{count} {words}"))
        });
        let mut summary = match counted.collect::<Vec<_>>().join(", ") {
            counts if counts.is_empty() => "No copy changes.".to_owned(),
            counts => format!("Copies: {counts}."),
        };
        let stages = self.changes.iter().filter_map(|it| it.stage.as_ref());
        let manual = stages.filter(|stage| stage.needs_approval);
        let manual: BTreeSet<&str> = manual.map(|stage| stage.name.as_str()).collect();
        if !manual.is_empty() {
            summary += &format!(" Stages to approve: {}.", Vec::from_iter(manual).join(", "));
        }
        if !self.waiting.is_empty() {
            summary += &format!(" Left waiting: {}.", self.waiting.len());
        }
        summary
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&heading(self.action, &self.object))?;
        if let Some(Replicas { before, after }) = self.replicas {
            let count = |number: i64| text::count(number, "replica");
            match self.action {
                Action::Remove | Action::Release => write!(f, ", {}", count(before))?,
                Action::Create => write!(f, ", {}", count(after))?,
                _ if before != after => write!(f, ", {before} -> {after} replicas")?,
                _ => {}
            }
        }
        writeln!(f)?;
        let mut when = Vec::new();
        if let Some(stage) = &self.stage {
            when.push(format!("in stage {}", stage.name));
            when.extend(stage.needs_approval.then(|| "once it is approved".into()));
        }
        if let Some(seconds) = self.after_seconds {
            let delay = SignedDuration::from_mins(seconds / 60);
            when.push(format!("after about {delay:#}"));
        }
        if !when.is_empty() {
            wrap(f, &when.join(", "), INDENT, INDENT)?;
        }
        if let Some(message) = &self.message {
            wrap(f, message, INDENT, INDENT)?;
        }
        (self.diff.lines()).try_for_each(|line| writeln!(f, "      {}", line.trim_end()))
    }
}

fn heading(action: Action, object: &ObjectId) -> String {
    let label = match action {
        Action::Remove => "- REMOVE",
        Action::Release => "- release",
        Action::Create => "+ create",
        Action::Change => "~ change",
        Action::Rescale => "~ rescale",
        Action::Keep => "= keep",
    };
    one_line(&format!("  {label:<10} {object}"))
}

fn wrap(f: &mut Formatter<'_>, text: &str, first: &str, rest: &str) -> fmt::Result {
    writeln!(f, "{}", text::wrap(first, rest, text))
}
