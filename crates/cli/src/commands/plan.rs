//! `flotilla plan`: reads manifests, and shows what applying or deleting them would do.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flotilla_preview::{MAX_BYTES, Manifest, Namespace, Reader, Request, Verb};
use jiff::Timestamp;
use walkdir::WalkDir;

use crate::flags::{self, HubFlags};
use crate::output::{self, Format};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla plan -f app.yaml
  flotilla plan -f app.yaml --delete
  kubectl kustomize . | flotilla plan --offline -f clusters.yaml -f -

Exits with 0 if nothing would change, 1 if something would, and 2 on an error.")]
pub(crate) struct Args {
    /// Manifests: a file, a directory, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// Read the directories within directories too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Plan `kubectl delete` in place of `kubectl apply`
    #[arg(long)]
    delete: bool,
    /// Use no hub: the fleet is the Clusters among the files, and runs nothing yet
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    namespace: flags::Namespace,
    /// Print the plan for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let manifests = read(&args)?;
    let fleet = match args.offline {
        true => None,
        false => Some(hub.fleet().await?),
    };
    let namespace = match (args.namespace.given(), &fleet) {
        (Some(given), _) => Namespace::Required(given.to_owned()),
        (None, Some(fleet)) => Namespace::Default(args.namespace.or_default(&fleet.hub)),
        (None, None) => Namespace::Default("default".to_owned()),
    };
    let request = Request {
        manifests,
        verb: match args.delete {
            true => Verb::Delete,
            false => Verb::Apply,
        },
        namespace,
        now: Timestamp::now(),
    };
    let preview = flotilla_admin::plan::plan(fleet, request).await?;
    match args.output {
        Some(format) => format.print(&preview)?,
        None => output::result(preview.to_string().trim_end())?,
    }
    Ok(preview.has_differences().into())
}

/// As for kubectl, an empty file is an error unless another gives something to act on. Offline,
/// the Clusters do not: they are the fleet.
fn read(args: &Args) -> Result<Vec<Manifest>> {
    let (mut reader, mut empty) = (Reader::default(), None);
    for path in &args.filename {
        let before = reader.count();
        let name = if path == Path::new("-") {
            take(&mut reader, "stdin", Ok(io::stdin()))?;
            "stdin".to_owned()
        } else {
            for file in files(path, args.recursive)? {
                take(&mut reader, &file.display().to_string(), File::open(&file))?;
            }
            path.display().to_string()
        };
        empty = empty.or((reader.count() == before).then_some(name));
    }
    let manifests = reader.finish();
    let is_the_fleet = |it: &Manifest| args.offline && it.is("cluster.karmada.io", "Cluster");
    if let Some(name) = empty.filter(|_| manifests.iter().all(is_the_fleet)) {
        bail!(
            "{name} holds no object. In a directory, only .yaml, .yml and .json files are read, and those below it only with -R"
        );
    }
    Ok(manifests)
}

fn take(reader: &mut Reader, name: &str, file: io::Result<impl Read>) -> Result<()> {
    let mut bytes = Vec::new();
    // One byte more than the limit is enough to be refused.
    file.and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    Ok(reader.read(name, &bytes)?)
}

fn files(path: &Path, is_recursive: bool) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let depth = if is_recursive { usize::MAX } else { 1 };
    let mut found = Vec::new();
    for entry in WalkDir::new(path).max_depth(depth).sort_by_file_name() {
        let file = entry?.into_path();
        let extension = file.extension().and_then(|it| it.to_str());
        if extension.is_some_and(|it| EXTENSIONS.contains(&it)) && !file.is_dir() {
            found.push(file);
        }
    }
    Ok(found)
}
