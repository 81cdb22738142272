//! `flotilla rollout status`: prints each step of a rollout, and ends when it does.

use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_api::{ResourceBinding, Revision, RolloutStatus, conditions};
use flotilla_runtime::{Cause, Connection, Failure, Write};
use tokio::time::{Instant, sleep};

use super::{Seen, Workload, unbound};
use crate::hub::Access;
use crate::members::duration;
use crate::output::{self, Format};

const POLL: Duration = Duration::from_millis(400);
/// How long a template that has just been applied gets to be bound.
const BINDING_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    workload: Workload,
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

#[derive(Debug, PartialEq)]
enum Verdict {
    Waiting(String),
    Done(String),
    Failed(String),
}

/// A change to an override, a dependency or a Cluster shows on the binding only once the controller
/// has come to it. So a rollout that has ended counts only after the controller has answered this.
#[derive(Clone, Copy, PartialEq)]
enum Question {
    Unasked,
    Asked,
}

impl Question {
    /// `None` once it is answered, or if it cannot be.
    async fn pursue(self, hub: &Connection, binding: &ResourceBinding) -> Option<Self> {
        let is_followed = binding.claim().is_some() && !binding.spec.clusters.is_empty();
        let rollout = binding.rollout().filter(|_| is_followed)?;
        let mut requests = binding.rollout_requests();
        if self == Self::Asked {
            return (rollout.answered != requests.asked).then_some(self);
        }
        requests.asked = rollout.answered.wrapping_add(1);
        let mut after = binding.clone();
        after.set_rollout_requests(&requests);
        let Some(write) = Write::update(binding, &after) else {
            return Some(Self::Asked);
        };
        match hub.perform(&write).await {
            Ok(_) => Some(Self::Asked),
            Err(failure) => (failure.cause == Cause::Conflict).then_some(self),
        }
    }
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let (hub, template) = args.workload.locate(access).await?;
    let (began, mut printer) = (Instant::now(), Printer::default());
    let mut question = args.watch.then_some(Question::Unasked);
    loop {
        let seen = match Seen::read(&hub, &template).await {
            // A rollout outlasts a restart of the hub.
            Err(error)
                if args.watch
                    && error
                        .downcast_ref::<Failure>()
                        .is_some_and(Failure::is_routine) =>
            {
                None
            }
            Ok(None)
                if !args.watch
                    || (printer.said.is_empty() && began.elapsed() > BINDING_PATIENCE) =>
            {
                bail!(unbound(&template))
            }
            seen => seen?,
        };
        let rollout = seen.as_ref().and_then(|seen| seen.binding.rollout());
        let mut verdict = seen.as_ref().map(judge);
        if let (Some(seen), Some(Verdict::Done(_) | Verdict::Failed(_))) = (&seen, &verdict)
            && let Some(open) = question
        {
            question = open.pursue(&hub, &seen.binding).await;
            if question.is_some() {
                let message = "Waiting for the controller to confirm that nothing has changed.";
                verdict = (open == Question::Asked).then(|| Verdict::Waiting(message.to_owned()));
            }
        }
        let is_late = args.timeout.is_some_and(|limit| began.elapsed() >= limit);
        let is_over = matches!(verdict, Some(Verdict::Done(_) | Verdict::Failed(_)));
        let is_last = is_over || is_late || !args.watch;
        match args.output {
            Some(format) if is_last => format.print(&rollout)?,
            Some(_) => {}
            None => printer.show(seen.as_ref().and_then(Seen::rollout), is_last)?,
        }
        match verdict {
            Some(Verdict::Failed(message)) => bail!("{template}: {}", output::one_line(&message)),
            Some(Verdict::Waiting(message) | Verdict::Done(message)) => {
                printer.say(message, args.output)?
            }
            None => {}
        }
        if is_late && !is_over {
            bail!("{template} is not rolled out yet, and --timeout has passed");
        }
        if is_last {
            return Ok(());
        }
        sleep(POLL).await;
    }
}

fn judge(seen: &Seen) -> Verdict {
    let Seen { template, binding } = seen;
    let is_bound = binding
        .revision()
        .is_none_or(|it| it == Revision::of(template));
    let is_staged = binding.is_staged();
    let all = binding
        .status
        .as_ref()
        .map_or(&[][..], |it| it.conditions.as_slice());
    // Such a revision has no rollout, and the record is still that of the one before it.
    if let Some(refusal) = all
        .iter()
        .find(|it| it.reason == "RevisionNotKept" && it.type_ == conditions::RENDERED)
    {
        return Verdict::Failed(refusal.message.clone());
    }
    let done = match seen.rollout() {
        Some(rollout) if rollout.phase.has_failed() => {
            return Verdict::Failed(rollout.message.clone());
        }
        Some(rollout) if rollout.phase.is_under_way() => {
            return Verdict::Waiting(rollout.message.clone());
        }
        Some(rollout) => rollout.message.clone(),
        None if is_bound && !is_staged => {
            "Its policy has no stages, and every cluster has it.".to_owned()
        }
        None => {
            return Verdict::Waiting("Waiting for the latest change to be scheduled.".to_owned());
        }
    };

    // What goes out at once, such as a first placement, has yet to show that it works.
    let healthy = conditions::find(all, conditions::HEALTHY)
        .filter(|it| it.observed_generation == binding.metadata.generation);
    let status = &template["status"];
    let mut of_template = status["conditions"].as_array().into_iter().flatten();
    // After the first rollout, the template may still be telling of an earlier one's failure.
    let is_overdue = seen.rollout().is_none_or(|it| it.number == 1)
        && status["observedGeneration"] == template["metadata"]["generation"]
        && of_template.any(|it| it["reason"] == "ProgressDeadlineExceeded");
    match healthy {
        Some(healthy) if healthy.status == "True" => Verdict::Done(done),
        Some(healthy) if is_overdue => Verdict::Failed(format!(
            "it has passed its progress deadline: {}",
            healthy.message
        )),
        Some(healthy) => {
            Verdict::Waiting(format!("Waiting for it to be healthy: {}", healthy.message))
        }
        None => Verdict::Waiting("Waiting for the clusters to report.".to_owned()),
    }
}

/// Prints the whole table first and last, and between them only what changes.
#[derive(Default)]
struct Printer {
    rows: Vec<[String; 6]>,
    said: String,
}

impl Printer {
    fn show(&mut self, rollout: Option<&RolloutStatus>, is_last: bool) -> Result<()> {
        let Some(rows) = rollout.map(rows).filter(|rows| !rows.is_empty()) else {
            return Ok(());
        };
        if self.rows.is_empty() || is_last {
            let header = ["STAGE", "STATE", "CLUSTER", "REVISION", "PROGRESS", "CAUSE"];
            output::table(header, rows.iter().cloned())?;
        } else {
            let is_known = |row: &[String; 6]| self.rows.iter().any(|old| old[2..5] == row[2..5]);
            for [stage, _, cluster, revision, progress, _] in
                rows.iter().filter(|row| !is_known(row))
            {
                output::result(output::one_line(&format!(
                    "{stage}: {cluster} is {progress} at {revision}"
                )))?;
            }
        }
        self.rows = rows;
        Ok(())
    }

    fn say(&mut self, message: String, format: Option<Format>) -> Result<()> {
        if message != self.said && format.is_none() {
            output::result(output::one_line(&message))?;
        }
        self.said = message;
        Ok(())
    }
}

/// One for each cluster, and one for each stage that has none.
fn rows(rollout: &RolloutStatus) -> Vec<[String; 6]> {
    let mut rows = Vec::new();
    for stage in &rollout.stages {
        let row = |cluster: &str, revision: &str, progress: &str, cause: &str| {
            [
                stage.name.as_str(),
                stage.state.to_string().as_str(),
                cluster,
                revision,
                progress,
                cause,
            ]
            .map(String::from)
        };
        let (before, clusters) = (rows.len(), rollout.clusters.iter());
        for it in clusters.filter(|it| it.stage == stage.name) {
            rows.push(row(
                &it.name,
                &it.revision,
                &it.state.to_string(),
                &it.message,
            ));
        }
        if rows.len() == before {
            rows.push(row("<none>", "", "", "no cluster of the placement matches"));
        }
    }
    rows
}
