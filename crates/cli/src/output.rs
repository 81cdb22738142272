//! Results go to stdout and progress to stderr, with nothing in them that a terminal would obey.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use tabwriter::TabWriter;

/// A reader that has gone, as in `| head`, is no error and does not stop the command.
pub(crate) fn result(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", printable(&text.to_string())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub(crate) fn progress(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = TabWriter::new(Vec::new()).padding(3);
    for row in [header.map(String::from)].into_iter().chain(rows) {
        writeln!(
            table,
            "{}",
            row.map(|cell| cell.replace(char::is_control, " "))
                .join("\t")
        )?;
    }
    result(String::from_utf8_lossy(&table.into_inner()?).trim_end())
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
