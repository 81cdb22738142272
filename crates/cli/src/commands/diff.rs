//! `flotilla diff`: what was changed in a template's copies, as their Works report it.
//!
//! No member is asked, so a Pull member is shown like any other.

mod findings;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use flotilla_api::{ObjectId, ResourceBinding, Work, keys, names};
use flotilla_runtime::{Cause, Connection, Failure, Query, Target, Typed};

use crate::hub::Access;
use crate::kinds::Subject;
use crate::namespaces::Namespace;
use crate::output::{self, Format};
use crate::{exit, members};
use findings::Findings;

/// As with `kubectl diff`, 1 means a difference, so an error cannot.
const COULD_NOT_TELL: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla diff deploy/web -n shop
  flotilla diff configmap/settings -n shop -o json

Exit code: 0 if no copy has drifted, 1 if one has, 2 if that cannot be told.")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    namespace: Namespace,
    /// Print for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(crate) async fn run(hub: &Access, args: Args) -> Result<()> {
    let code = show(hub, args).await;
    exit::with(code.map_err(exit::failing_with(COULD_NOT_TELL))?)
}

async fn show(hub: &Access, args: Args) -> Result<u8> {
    let named = args.subject.named()?;
    let hub = hub.connect().await?;
    let namespace = args.namespace.or_default(&hub);
    let template = named.target(&hub, &namespace).await?.id();
    let binding = binding_of(&hub, &template).await?;
    let findings = match works_of(&hub, &binding).await {
        Ok(works) => Findings::of(&binding, &works, &members::chosen(&hub, &[]).await?),
        Err(failure) if failure.cause == Cause::Forbidden => Findings::without_works(&binding),
        Err(failure) => return Err(failure).context("cannot list the Works"),
    };
    match args.output {
        Some(format) => format.print(&findings)?,
        None => findings
            .lines(&template)
            .into_iter()
            .try_for_each(output::result)?,
    }
    findings.doubts().into_iter().for_each(output::progress);
    Ok(findings.exit_code())
}

async fn binding_of(hub: &Connection, template: &ObjectId) -> Result<ResourceBinding> {
    for name in [names::binding(template), names::binding_fallback(template)] {
        let at = Target::hub::<ResourceBinding>(&template.namespace, &name);
        let found = hub.find(&at).await.context("cannot read the binding")?;
        let found = found.map(|it| it.decode::<ResourceBinding>()).transpose()?;
        if let Some(binding) = found.filter(|it| it.spec.resource.id() == *template) {
            return Ok(binding);
        }
    }
    bail!("{template} has no binding: check its name and namespace, and that a policy selects it")
}

async fn works_of(hub: &Connection, binding: &ResourceBinding) -> Result<Vec<Arc<Work>>, Failure> {
    let key = match binding.metadata.namespace {
        Some(_) => keys::BINDING_ID,
        None => keys::CLUSTER_BINDING_ID,
    };
    let id = binding
        .metadata
        .labels
        .as_ref()
        .and_then(|all| all.get(key));
    let selector = id.map_or(key.to_owned(), |id| format!("{key}={id}"));
    let query = Query::new(Work::kind_in(""), "").labelled(&selector);
    let found = hub.select(&query).await?;
    found.iter().map(|work| work.typed()).collect()
}
