//! `flotilla get`: the objects of one type in every member.

mod item;
mod source;
mod table;
mod watch;

use anyhow::{Context, Result, bail};
use flotilla_api::{Cluster, SyncMode, selector};
use flotilla_runtime::{Catalog, Form};
use serde_json::json;

use self::item::Item;
use self::source::{Request, Snapshot};
use self::table::Table;
use crate::hub::Access;
use crate::members::{self, Clusters, Patience};
use crate::namespaces::Namespaces;
use crate::output::{self, Format, Layout};
use crate::{exit, kinds};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla get pods -n shop
  flotilla get deploy/web -C cluster1,cluster2 -o yaml
  flotilla get pods -A -l app=web --watch")]
pub(crate) struct Args {
    /// A type, such as pods, or one object, such as deploy/web
    #[arg(value_name = "TYPE[/NAME]")]
    type_: String,
    /// Only the object of this name
    name: Option<String>,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    namespaces: Namespaces,
    /// Only the objects with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Print the objects, or more columns
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Layout>,
    /// Go on to print each change
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    patience: Patience,
}

/// A member's first answer. `None` if it lacks the type.
type Answer = Result<Option<Snapshot>>;

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let (type_, name) = kinds::split(&args.type_, args.name.as_deref())?;
    let labels = args.selector.unwrap_or_default();
    let selector = selector::parse(&labels).context("cannot read --selector")?;
    let hub = access.connect().await?;
    let clusters = args.clusters.find(&hub).await?;
    let pulling: Vec<&str> = (clusters.iter())
        .filter(|cluster| cluster.spec.sync_mode == SyncMode::Pull)
        .map(Cluster::name)
        .collect();
    let format = args.output.and_then(Layout::format);
    let request = Request {
        type_,
        name,
        namespace: args.namespaces.or_default(&hub),
        labels,
        selector,
        form: format.map_or(Form::Table, |_| Form::Objects),
        catalog: match pulling.is_empty() {
            true => Catalog::default(),
            false => kinds::served(&hub).await?,
        },
        hub,
    };
    let mut asked = Vec::new();
    for cluster in &clusters {
        asked.push(request.list(cluster));
    }
    let answers = args.patience.each(asked).await;

    if !pulling.is_empty() {
        output::progress(format_args!(
            "Only what Works report is shown for the Pull members: {}",
            members::some_of(&pulling)
        ));
    }
    let items = gather(&request, &clusters, &answers)?;
    let is_wide = args.output == Some(Layout::Wide);
    let mut table = Table::new(request.namespace.is_empty(), is_wide);
    if args.watch {
        let printer = watch::Printer::start(format, table, &items)?;
        return watch::run(&request, &clusters, answers, args.patience, printer).await;
    }
    let is_complete = answers.iter().all(Result::is_ok);
    if let (Some(name), true) = (&request.name, items.is_empty()) {
        bail!("no member has {}/{name}{}", request.type_, request.place());
    }
    match format {
        Some(format) => print_list(format, &items)?,
        None if items.is_empty() => output::progress(format_args!(
            "No member has any {}{}.",
            request.type_,
            request.place()
        )),
        None => output::result(table.render(&items))?,
    }
    exit::with(u8::from(!is_complete))
}

/// Every item, and one for each member that is unknown, whose cause goes to stderr.
fn gather(request: &Request, clusters: &[Cluster], answers: &[Answer]) -> Result<Vec<Item>> {
    let (mut items, mut lacking) = (Vec::new(), Vec::new());
    for (cluster, answer) in clusters.iter().zip(answers) {
        match answer {
            Ok(Some(snapshot)) => items.extend(snapshot.items.iter().cloned()),
            Ok(None) => lacking.push(cluster.name()),
            Err(error) => {
                members::report_unknown(cluster.name(), error);
                items.push(Item::unknown(cluster.name()));
            }
        }
    }
    let type_ = &request.type_;
    if lacking.len() == clusters.len() {
        bail!(
            "no member has the type \"{type_}\": `kubectl api-resources` lists a cluster's types"
        );
    }
    if !lacking.is_empty() {
        let lacking = members::some_of(&lacking);
        output::progress(format_args!("These have no type \"{type_}\": {lacking}"));
    }
    Ok(items)
}

fn print_list(format: Format, items: &[Item]) -> Result<()> {
    let objects: Vec<_> = items.iter().filter_map(Item::object).collect();
    format.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
}
