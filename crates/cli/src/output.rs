//! Results go to stdout and progress to stderr, with nothing in them that a terminal would obey.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use tabwriter::TabWriter;

/// Text for people is laid out for a terminal of this many columns.
pub(crate) const WIDTH: usize = 80;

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

/// Whether stdout still has a reader.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Listening,
    Gone,
}

/// A reader that has gone, as in `| head`, is no error and does not stop the command.
pub(crate) fn result(text: impl Display) -> Result<()> {
    stream(text).map(drop)
}

/// For a command that prints for as long as someone reads.
pub(crate) fn stream(text: impl Display) -> Result<Reader> {
    match writeln!(io::stdout(), "{}", printable(&text.to_string())) {
        Ok(()) => Ok(Reader::Listening),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(error).context("cannot write to stdout"),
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

/// At most `width` characters, of which the last are dots if any were left out.
pub(crate) fn cut(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.to_owned();
    }
    let kept = text.chars().take(width.saturating_sub(3));
    kept.chain("...".chars()).collect()
}

/// A paragraph whose first line starts with `first` and whose others with `indent`.
pub(crate) fn wrap(first: &str, indent: &str, text: &str) -> String {
    let (mut lines, mut line) = (Vec::new(), first.to_owned());
    for (index, word) in one_line(text).split_whitespace().enumerate() {
        if index > 0 && line.chars().count() + word.chars().count() >= WIDTH {
            lines.push(std::mem::replace(&mut line, indent.to_owned()));
        } else if index > 0 {
            line.push(' ');
        }
        line.push_str(word);
    }
    lines.push(line);
    lines.join("\n")
}

/// Someone else's text, which cannot start a line of its own.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(is_obeyed, " ")
}

fn printable(text: &str) -> String {
    text.replace(|c: char| is_obeyed(c) && c != '\n', " ")
}

/// Control characters, and those that reorder the text around them.
fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The time from `since` to `now`, in one unit and never negative.
pub(crate) fn age(since: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(since).as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / size)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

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
