//! `flotilla rollout status`: prints each step of a rollout, and ends when it does.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_admin::rollout::{State, Step, follow};
use flotilla_api::{RolloutStatus, text};
use tokio::time::Instant;

use crate::flags::{HubFlags, Subject, duration};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    /// With --watch=false, print how it stands and do not wait
    #[arg(short, long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    watch: bool,
    /// Give up after this long, such as 20m [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Print only the last status, for a program
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let (hub, template) = hub.locate(&args.subject).await?;
    let (began, mut printer) = (Instant::now(), Printer::default());
    let mut show = |step: Step| {
        let is_late = !step.has_ended() && args.timeout.is_some_and(|it| began.elapsed() >= it);
        let is_last = step.has_ended() || is_late || !args.watch;
        match args.output {
            Some(format) if is_last => format.print(&step.rollout)?,
            Some(_) => {}
            None => printer.show(step.rollout.as_ref().filter(|_| step.is_current), is_last)?,
        }
        match step.state {
            Some(State::Failed(message)) => bail!("{template}: {}", text::one_line(&message)),
            Some(State::Waiting(it) | State::Done(it)) if args.output.is_none() => {
                printer.say(it)?
            }
            _ => {}
        }
        if is_late {
            bail!("{template} is not rolled out yet, and --timeout has passed");
        }
        Ok(match is_last {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
    };
    match args.watch {
        true => follow(&hub, &template, show).await,
        false => show(Step::now(&hub, &template).await?).map(drop),
    }
}

/// Prints the whole table first and last, and between them only what changes.
#[derive(Default)]
struct Printer {
    rows: Vec<[String; 6]>,
    /// The rows of the first table.
    first: Vec<[String; 6]>,
    said: String,
}

impl Printer {
    fn show(&mut self, rollout: Option<&RolloutStatus>, is_last: bool) -> Result<()> {
        let Some(rows) = rollout.map(rows).filter(|rows| !rows.is_empty()) else {
            return Ok(());
        };
        if self.first.is_empty() || (is_last && rows != self.first) {
            self.first.clone_from(&rows);
            let header = ["STAGE", "STATE", "CLUSTER", "REVISION", "PROGRESS", "CAUSE"];
            output::table(header, rows.iter().cloned())?;
        } else {
            let is_known = |row: &[String; 6]| self.rows.iter().any(|old| old[2..5] == row[2..5]);
            let news = rows.iter().filter(|row| !is_known(row));
            for [stage, _, cluster, revision, progress, _] in news {
                let line = format!("{stage}: {cluster} is {progress} at {revision}");
                output::result(text::one_line(&line))?;
            }
        }
        self.rows = rows;
        Ok(())
    }

    fn say(&mut self, message: String) -> Result<()> {
        if message != self.said {
            output::result(text::one_line(&message))?;
        }
        self.said = message;
        Ok(())
    }
}

/// One for each cluster, and one for each stage that has none.
fn rows(rollout: &RolloutStatus) -> Vec<[String; 6]> {
    let mut rows = Vec::new();
    for stage in &rollout.stages {
        let (name, state) = (stage.name.as_str(), stage.state.to_string());
        let row = |cluster: &str, revision: &str, progress: &str, cause: &str| {
            [name, &state, cluster, revision, progress, cause].map(String::from)
        };
        let (before, clusters) = (rows.len(), rollout.clusters.iter());
        for it in clusters.filter(|it| it.stage == name) {
            let progress = it.state.to_string();
            rows.push(row(&it.name, &it.revision, &progress, &it.message));
        }
        if rows.len() == before {
            rows.push(row("<none>", "", "", "no cluster of the placement matches"));
        }
    }
    rows
}
