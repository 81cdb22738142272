//! `flotilla get`: the objects of one type in every member.

mod table;

use anyhow::{Result, bail};
use flotilla_admin::TypeName;
use flotilla_admin::get::{self, Item, Listing, Options};
use flotilla_client::Form;
use serde_json::json;

use self::table::Table;
use crate::flags::{Clusters, HubFlags, MemberTimeout, Namespace};
use crate::output::{self, Format, Layout};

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
    namespace: Namespace,
    /// Every namespace, whatever -n says
    #[arg(short = 'A', long)]
    all_namespaces: bool,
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
    members: MemberTimeout,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let (type_, name) = TypeName::with_name(&args.type_, args.name.as_deref())?;
    let (hub, format) = (hub.connect().await?, args.output.and_then(Layout::format));
    let (namespace, place) = match args.namespace.or_default(&hub) {
        _ if args.all_namespaces => (String::new(), String::new()),
        namespace => (namespace.clone(), format!(" in namespace {namespace}")),
    };
    let options = Options {
        type_: type_.clone(),
        name: name.clone(),
        namespace,
        labels: args.selector.unwrap_or_default(),
        clusters: args.clusters.names,
        form: format.map_or(Form::Table, |_| Form::Objects),
        timeout: args.members.timeout,
    };
    let listing = get::list(&hub, options, &output::notice).await?;
    let mut table = Table::new(args.all_namespaces, args.output == Some(Layout::Wide));
    if args.watch {
        return watch(listing, format, table).await.map(|()| 0);
    }
    let items = &listing.items;
    match (format, name) {
        (_, Some(name)) if items.is_empty() => bail!("no member has {type_}/{name}{place}"),
        (Some(format), _) => {
            let objects: Vec<_> = items.iter().filter_map(|it| it.object.as_ref()).collect();
            format.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?;
        }
        _ if items.is_empty() => {
            output::progress(format_args!("No member has any {type_}{place}."))
        }
        _ => output::result(table.render(items))?,
    }
    Ok(u8::from(!listing.is_complete()))
}

/// Ends only when no one reads stdout any more.
async fn watch(listing: Listing, format: Option<Format>, mut table: Table) -> Result<()> {
    let mut render = move |items: &[Item]| -> Result<String> {
        let Some(format) = format else {
            return Ok(table.render(items));
        };
        let mut parts = Vec::new();
        for object in items.iter().filter_map(|it| it.object.as_ref()) {
            parts.extend((format == Format::Yaml).then(|| "---".to_owned()));
            parts.push(format.render(object)?);
        }
        Ok(parts.join("\n"))
    };
    let first = render(&listing.items)?;
    if !first.is_empty() {
        output::result(first)?;
    }
    let changes = |sender| listing.watch(sender, &output::notice);
    output::stream(changes, move |item| render(&[item])).await?;
    Ok(())
}
