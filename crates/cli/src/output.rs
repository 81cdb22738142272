//! Results go to stdout and progress to stderr, with nothing in them that a terminal would obey.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use flotilla_admin::Notice;
use flotilla_api::text::{self, is_obeyed, one_line};
use jiff::Timestamp;
use serde::Serialize;
use tabwriter::TabWriter;
use tokio::sync::mpsc::{Sender, channel};

/// The exit code of a command that answers with 0 or 1, when it has no answer.
pub(crate) const COULD_NOT_TELL: u8 = 2;

/// `-o`, for programs.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

impl Format {
    /// What a terminal would obey is escaped, so that a program still reads the very value.
    pub(crate) fn render(self, value: &impl Serialize) -> Result<String> {
        let mut json = String::new();
        for c in serde_json::to_string_pretty(value)?.chars() {
            if is_obeyed(c) && c != '\n' {
                json.push_str(&format!("\\u{:04x}", u32::from(c)));
            } else {
                json.push(c);
            }
        }
        if self == Self::Json {
            return Ok(json);
        }
        let yaml = serde_saphyr::to_string(value)?;
        if printable(&yaml) != yaml {
            // JSON is YAML too.
            return Ok(json);
        }
        Ok(yaml.strip_suffix('\n').unwrap_or(&yaml).to_owned())
    }

    pub(crate) fn print(self, value: &impl Serialize) -> Result<()> {
        result(self.render(value)?)
    }
}

/// `-o`, for a command whose table also has a wide form.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Layout {
    Json,
    Yaml,
    Wide,
}

impl Layout {
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::Json => Some(Format::Json),
            Self::Yaml => Some(Format::Yaml),
            Self::Wide => None,
        }
    }
}

/// A reader that has gone, as in `| head`, is no error and does not stop the command.
pub(crate) fn result(text: impl Display) -> Result<()> {
    write(text).map(drop)
}

/// Whether stdout still has a reader.
fn write(text: impl Display) -> Result<bool> {
    match writeln!(io::stdout(), "{}", printable(&text.to_string())) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("cannot write to stdout"),
    }
}

/// Prints whatever `produce` sends, and returns its value. `None` if stdout's reader goes first.
pub(crate) async fn stream<T: Send + 'static, F: Future>(
    produce: impl FnOnce(Sender<T>) -> F,
    mut render: impl FnMut(T) -> Result<String> + Send + 'static,
) -> Result<Option<F::Output>> {
    /// Bounds the memory that a slow reader costs.
    const BACKLOG: usize = 256;
    let (sender, mut receiver) = channel(BACKLOG);
    // On a thread of its own, so that a slow reader makes no member seem slow.
    let mut printing = tokio::task::spawn_blocking(move || {
        while let Some(item) = receiver.blocking_recv() {
            let text = render(item)?;
            if !text.is_empty() && !write(text)? {
                break;
            }
        }
        anyhow::Ok(())
    });
    let value = tokio::select! {
        value = produce(sender.clone()) => value,
        printed = &mut printing => return printed?.map(|()| None),
    };
    drop(sender);
    printing.await?.map(|()| Some(value))
}

/// The callback for what a command has to say on its way.
pub(crate) fn notice(notice: Notice) {
    match notice {
        Notice::Info(text) => progress(text),
        Notice::Warning(text) => progress(format_args!("warning: {text}")),
        // If stdout cannot be written, the command's last line fails it.
        Notice::Done(text) => drop(result(text)),
    }
}

pub(crate) fn progress(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    result(aligned([header.map(String::from)].into_iter().chain(rows)))
}

/// Rows in columns, with no end to the last line.
pub(crate) fn aligned<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let mut table = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        let cells: Vec<String> = row.as_ref().iter().map(|cell| one_line(cell)).collect();
        // Writing to memory cannot fail.
        let _ = writeln!(table, "{}", cells.join("\t"));
    }
    let bytes = table.into_inner().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
    lines.join("\n")
}

/// As one word of a POSIX shell.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    match text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn printable(text: &str) -> String {
    text.replace(|c: char| is_obeyed(c) && c != '\n', " ")
}

/// The time from `since` to `now`, in one unit and never negative.
pub(crate) fn age(since: Timestamp, now: Timestamp) -> String {
    text::duration(now.duration_since(since))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_path_is_safe_to_paste_into_a_shell() {
        assert_eq!(quoted(Path::new("/a/hub.yaml")), "/a/hub.yaml");
        assert_eq!(quoted(Path::new("/it's $x")), r"'/it'\''s $x'");
    }

    #[test]
    fn wrapping_never_breaks_a_command() {
        let command = "`flotilla join eu-1 --cluster-kubeconfig FILE`";
        let wrapped = text::wrap(
            "> ",
            "  ",
            &format!("{}run {command} now", "word ".repeat(10)),
        );
        assert_eq!(wrapped.lines().nth(1), Some(&*format!("  {command} now")));
    }

    #[test]
    fn an_age_has_one_unit_and_is_never_negative() {
        let after = |seconds| {
            age(
                Timestamp::UNIX_EPOCH,
                Timestamp::from_second(seconds).unwrap(),
            )
        };
        assert_eq!(
            [-5, 119, 120, 7200, 200_000].map(after),
            ["0s", "119s", "2m", "2h", "2d"]
        );
    }

    #[test]
    fn a_program_reads_the_very_value_and_a_terminal_obeys_none_of_it() {
        let value = json!({"a": "x\u{9b}2J\u{1b}[0m\u{202e}", "b": "one\n\ttwo\n"});
        for format in [Format::Json, Format::Yaml] {
            let text = format.render(&value).unwrap();
            assert_eq!(printable(&text), text);
            assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value);
        }
    }
}
