//! Runs the tutorial and the guides as a reader would, against one fleet.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use flotilla_e2e::{Fleet, GO_SETTINGS, Output, Scratch, binary, eventually, repository};
use serde_json::{Value, json};

use super::pages::{Page, TUTORIAL, Yaml};
use super::transcript::{Step, steps};

/// These change or judge whole clusters, so they run first, one at a time. The rest run side by side.
const FLEET_WIDE: [&str; 4] = ["monitor.md", "join.md", "drain.md", "failover.md"];

/// A reader's terminal: a home with the sandbox in it, the examples, and the programs on PATH.
struct Terminal {
    home: Scratch,
    /// The tutorial's `export` commands, on which the guides rely too.
    exports: Vec<String>,
}

impl Terminal {
    fn open(fleet: &Fleet, tutorial: &Page) -> Result<Self> {
        let home = Scratch::new()?;
        let hub = fleet.hub().kubeconfig();
        let kubeconfigs = Path::new(&hub).parent().context("no directory")?;
        for (original, link) in [
            (kubeconfigs, ".local/state/flotilla/sandbox/kubeconfigs"),
            (&repository().join("examples"), "examples"),
            (binary()?, "bin/flotilla"),
            (&fleet.sandbox().programs().kubectl, "bin/kubectl"),
        ] {
            let link = home.path().join(link);
            std::fs::create_dir_all(link.parent().context("no directory")?)?;
            symlink(original, link)?;
        }
        let scripts = tutorial.blocks.iter().flat_map(steps).map(|it| it.script);
        let exports = scripts.filter(|it| it.starts_with("export ")).collect();
        Ok(Self { home, exports })
    }

    fn follow(&self, page: &Page) -> Result<()> {
        let blocks = page.blocks.iter().filter(|block| page.runs(block));
        for step in blocks.flat_map(steps) {
            let name = page.path.display();
            if step.shown.is_empty() {
                self.run(&step).context(name.to_string())?;
            } else {
                // A page shows output only for a command that reads, which a person would repeat too.
                eventually(&format!("{name} is right"), || self.run(&step));
            }
        }
        Ok(())
    }

    fn run(&self, step: &Step) -> Result<()> {
        let script = format!("{}\n{}", self.exports.join("\n"), step.script);
        let home = self.home.path();
        let path = format!("{}/bin:{}", home.display(), std::env::var("PATH")?);
        let mut shell = Command::new("timeout");
        shell
            .args(["90", "bash", "-euo", "pipefail", "-c", &script])
            .current_dir(home)
            .env_clear()
            .envs(GO_SETTINGS.iter().copied())
            .env("HOME", home)
            .env("PATH", path);
        let output = Output::of(&mut shell, "")?;
        ensure!(output.code == Some(step.exit_code()), "{output}");
        let printed = format!("{}{}", output.stdout, output.stderr);
        if let Some(line) = step.missing_from(&printed) {
            bail!("no line reads `{line}`: {output}");
        }
        println!("$ {}\n{printed}", step.script);
        Ok(())
    }
}

/// A block of YAML as a whole object, if it is one or a part of one.
fn manifest(yaml: &Yaml<'_>) -> Result<Option<Value>> {
    let policy = |kind: &str, mut spec: Value| {
        spec["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
        let metadata = json!({"name": "sample", "namespace": "default"});
        json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let parse = |text| serde_saphyr::from_str::<Value>(text);
    Ok(match yaml {
        Yaml::Manifest(text) => Some(parse(text)?),
        Yaml::PolicySpec(text) => Some(policy("PropagationPolicy", parse(text)?["spec"].take())),
        Yaml::OverrideRule(text) => {
            let spec = json!({"overrideRules": [parse(text)?]});
            Some(policy("OverridePolicy", spec))
        }
        Yaml::ChartValues(_) => None,
    })
}

fn dry_run(fleet: &Fleet, page: &Page) -> Result<()> {
    let mut manifests = String::new();
    for yaml in page.yaml() {
        manifests.extend(manifest(&yaml)?.map(|object| format!("{object}\n")));
    }
    if !manifests.is_empty() {
        let args = ["create", "--dry-run=server", "--validate=strict", "-f-"];
        let output = fleet.hub().output(&args, &manifests)?;
        output.success().context(page.path.display().to_string())?;
    }
    Ok(())
}

#[test]
fn the_tutorial_and_the_guides_work_as_written() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.spoil();
    let pages = Page::all()?;
    let page = |path: &Path| {
        let found = pages.iter().find(|page| page.path == path);
        found.with_context(|| format!("{} is gone", path.display()))
    };
    let terminal = Terminal::open(&fleet, page(Path::new(TUTORIAL))?)?;
    pages.iter().try_for_each(|page| dry_run(&fleet, page))?;

    let fleet_wide = FLEET_WIDE.map(|name| Path::new("docs/guides").join(name));
    for path in &fleet_wide {
        terminal.follow(page(path)?)?;
    }
    let failures: Vec<_> = thread::scope(|scope| {
        let rest = pages.iter().filter(|page| !fleet_wide.contains(&page.path));
        let readers: Vec<_> = rest
            .map(|page| scope.spawn(|| terminal.follow(page)))
            .collect();
        let failure = |reader: thread::ScopedJoinHandle<'_, Result<()>>| match reader.join() {
            Ok(followed) => followed.err().map(|error| format!("{error:#}")),
            Err(_) => Some("a page shows output that never came, as printed above".into()),
        };
        readers.into_iter().filter_map(failure).collect()
    });
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}
