//! Checks what cannot run in a sandbox against the programs' own parsers.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use flotilla_e2e::{Helm, Output, Scratch, binary};
use flotilla_sandbox::{ChartTools, Programs};

use super::pages::{Page, Yaml};
use super::transcript::steps;

/// Lets the shell split a script into commands, and runs none of them. Each of the three programs
/// gets `--help` after its arguments, so it parses them and stops. No other program can be found.
const PARSE_ONLY: &str = r#"
PATH=/nonexistent
command_not_found_handle() { :; }
parse() { "$@" --help >/dev/null 2>>"$HOME/refused" || echo "in: $*" >>"$HOME/refused"; }
flotilla() { parse "$FLOTILLA" "$@"; }
kubectl() { parse "$KUBECTL" "$@"; }
helm() { parse "$HELM" "$@"; }
eval "$1" || true
wait
"#;

/// What the programs have against the arguments that `script` gives them.
fn refusals(script: &str) -> Result<String> {
    let home = Scratch::new()?;
    let refused = home.write("refused", "")?;
    Output::of(Command::new("bash").arg("-n"), script)?.success()?;
    let mut shell = Command::new("bash");
    shell
        .args(["-c", PARSE_ONLY, "bash", script])
        .current_dir(home.path())
        .env_clear()
        .env("HOME", home.path())
        .env("FLOTILLA", binary()?)
        .env("KUBECTL", Programs::find()?.kubectl)
        .env("HELM", ChartTools::find()?.helm);
    Output::of(&mut shell, "")?.success()?;
    Ok(std::fs::read_to_string(refused)?)
}

#[test]
fn every_command_that_is_not_run_parses() -> Result<()> {
    let mut scripts = BTreeSet::new();
    for page in Page::all()? {
        let not_run = page.blocks.iter().filter(|block| !page.runs(block));
        scripts.extend(not_run.flat_map(steps).map(|step| step.script));
        let is_a_command = |code: &String| code.starts_with("flotilla ");
        scripts.extend(page.inline_code.into_iter().filter(is_a_command));
    }
    assert!(!scripts.is_empty());
    assert_eq!(refusals(&Vec::from_iter(scripts).join("\n"))?, "");
    Ok(())
}

#[test]
fn a_misspelt_command_or_flag_is_noticed() -> Result<()> {
    let script = "flotilla jion\n(kubectl get pods --nope | sort)\nhelm list --nada &";
    let refused = refusals(script)?;
    for word in ["jion", "--nope", "--nada"] {
        assert!(refused.contains(word), "{word}: {refused}");
    }
    Ok(())
}

#[test]
fn the_chart_takes_every_block_of_values() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    for page in Page::all()? {
        for yaml in page.yaml() {
            if let Yaml::ChartValues(text) = yaml {
                helm.render("flotilla", "flotilla", &serde_saphyr::from_str(text)?)
                    .with_context(|| format!("{}:\n{text}", page.path.display()))?;
            }
        }
    }
    Ok(())
}
