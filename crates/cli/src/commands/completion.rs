//! `flotilla completion`, and the answers to kubectl when it completes `kubectl flotilla`.

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::output;

/// What kubectl is told about offering file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla completion bash > /etc/bash_completion.d/flotilla
  flotilla completion zsh > ~/.zfunc/_flotilla
  flotilla completion fish > ~/.config/fish/completions/flotilla.fish")]
pub(crate) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub(super) fn run(args: &Args, mut root: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root, "flotilla", &mut script);
    output::result(String::from_utf8_lossy(&script).trim_end())
}

/// The candidates for the last of `words`, one to a line, and then a directive.
pub(crate) fn for_kubectl(mut root: Command, words: &[String]) -> String {
    root.build();
    let partial = words.last().map_or("", String::as_str);
    let earlier = &words[..words.len().saturating_sub(1)];
    let mut command = &root;
    let mut awaited: Option<&Arg> = None;
    for word in earlier {
        if awaited.take().is_none() {
            awaited = flag(command, word).filter(|flag| flag.get_action().takes_values());
            command = command.find_subcommand(word).unwrap_or(command);
        }
    }
    let values = |argument: &Arg| -> Vec<String> {
        let values = argument.get_possible_values();
        values.iter().map(|it| it.get_name().to_owned()).collect()
    };
    let mut candidates: Vec<String> = match awaited {
        Some(flag) => values(flag),
        None if partial.starts_with('-') => (command.get_arguments())
            .filter(|argument| !argument.is_hide_set())
            .filter_map(|argument| Some(format!("--{}", argument.get_long()?)))
            .collect(),
        None => (command.get_subcommands().filter(|it| !it.is_hide_set()))
            .map(|subcommand| subcommand.get_name().to_owned())
            .chain(command.get_positionals().flat_map(values))
            .collect(),
    };
    let may_be_a_file = awaited.is_some() && candidates.is_empty();
    candidates.retain(|candidate| candidate.starts_with(partial));
    candidates.push(if may_be_a_file { FILES } else { NO_FILES }.to_owned());
    candidates.join("\n")
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|argument| {
        let long = argument.get_long().map(|it| format!("--{it}"));
        let short = argument.get_short().map(|it| format!("-{it}"));
        [long, short].iter().flatten().any(|it| it == word)
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::commands::Cli;

    #[test]
    fn kubectl_is_offered_commands_flags_and_values() {
        for (line, expected) in [
            ("doc", "doctor\n:4"),
            ("--context get deletions co", "confirm\n:4"),
            ("get pods --wa", "--watch\n:4"),
            ("get pods -o ", "json\nyaml\nwide\n:4"),
            ("completion z", "zsh\n:4"),
            ("status --kubeconfig ", ":0"),
        ] {
            let words: Vec<String> = line.split(' ').map(String::from).collect();
            assert_eq!(for_kubectl(Cli::command(), &words), expected, "{line}");
        }
    }
}
