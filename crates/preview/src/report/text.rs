//! A preview as text, in 80 columns wherever names and manifests allow.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use flotilla_api::{text, words};
use jiff::SignedDuration;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

use super::{Action, Change, Preview, Replicas, Subject, Wait};

const WIDTH: usize = 80;
/// Up to the name of an object.
const INDENT: &str = "             ";

impl Display for Preview {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.has_differences() {
            writeln!(f, "On the hub")?;
            for change in &self.hub {
                writeln!(f, "  {:<10} {}", label(change.action), change.object)?;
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
                for Wait {
                    cluster, object, ..
                } in waits
                {
                    let place = cluster.as_ref().map(|name| format!(" in {name}"));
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
        let copies = match counted.collect::<Vec<_>>().join(", ") {
            counts if counts.is_empty() => "No copy changes.".to_owned(),
            counts => format!("Copies: {counts}."),
        };
        let stages = self.changes.iter().filter_map(|it| it.stage.as_ref());
        let manual = stages.filter(|stage| stage.needs_approval);
        let manual: BTreeSet<&str> = manual.map(|stage| stage.name.as_str()).collect();
        let manual = Vec::from_iter(manual).join(", ");
        let sentences = [
            Some(copies),
            (!manual.is_empty()).then(|| format!("Stages to approve: {manual}.")),
            (!self.waiting.is_empty()).then(|| format!("Left waiting: {}.", self.waiting.len())),
        ];
        sentences
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "  {:<10} {}", label(self.action), self.object)?;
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
        let stage = self.stage.iter().flat_map(|stage| {
            let approval = stage
                .needs_approval
                .then(|| "once it is approved".to_owned());
            [Some(format!("in stage {}", stage.name)), approval]
        });
        let delay = self
            .after_seconds
            .map(|it| SignedDuration::from_mins(it / 60));
        let delay = delay.map(|delay| format!("after about {delay:#}"));
        let when: Vec<_> = stage.chain([delay]).flatten().collect();
        if !when.is_empty() {
            wrap(f, &when.join(", "), INDENT, INDENT)?;
        }
        if let Some(message) = &self.message {
            wrap(f, message, INDENT, INDENT)?;
        }
        (self.diff.lines()).try_for_each(|line| writeln!(f, "      {}", line.trim_end()))
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let text = match self.namespace.as_str() {
            "" => format!("{} {}", self.kind, self.name),
            namespace => format!("{} {namespace}/{}", self.kind, self.name),
        };
        f.write_str(&on_one_line(&text))
    }
}

fn label(action: Action) -> &'static str {
    match action {
        Action::Remove => "- REMOVE",
        Action::Release => "- release",
        Action::Create => "+ create",
        Action::Change => "~ change",
        Action::Rescale => "~ rescale",
        Action::Keep => "= keep",
    }
}

fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn wrap(f: &mut Formatter<'_>, text: &str, first: &str, rest: &str) -> fmt::Result {
    let options = Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .break_words(false)
        .word_separator(WordSeparator::Custom(|line| {
            Box::new(words(line).map(Word::from))
        }))
        .word_splitter(WordSplitter::NoHyphenation);
    writeln!(f, "{}", textwrap::fill(&on_one_line(text), options))
}
