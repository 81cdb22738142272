//! Runs a command to its end and keeps what it printed.

use std::fmt;
use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// Runs `command` with `input` on its stdin.
    pub fn of(command: &mut Command, input: &str) -> Result<Self> {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        // A file, since a pipe would block on input that the command does not read.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let output = command
            .stdin(stdin)
            .output()
            .with_context(|| format!("cannot run {line}"))?;
        Ok(Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            command: line,
        })
    }

    /// Its stdout, if it exited with 0.
    pub fn success(self) -> Result<String> {
        ensure!(self.code == Some(0), "{self}");
        Ok(self.stdout)
    }

    /// Its stderr, if it exited with an error code.
    pub fn failure(self) -> Result<String> {
        ensure!(
            self.code.is_some_and(|code| code != 0),
            "expected an error, but {self}"
        );
        Ok(self.stderr)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            code,
            stdout,
            stderr,
            command,
        } = self;
        match code {
            Some(code) => writeln!(out, "`{command}` exited with {code}")?,
            None => writeln!(out, "`{command}` was killed")?,
        }
        write!(
            out,
            "{stderr}{}",
            stdout.chars().take(4000).collect::<String>()
        )
    }
}
