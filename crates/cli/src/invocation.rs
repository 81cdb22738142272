//! The name that the binary was called by, and the flags that kubectl's users put first.

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches};

use crate::commands::Cli;

const PLUGIN: &str = "kubectl-flotilla";
/// kubectl runs a program of this name to complete the plugin's arguments.
const COMPLETER: &str = "kubectl_complete-flotilla";

pub(crate) fn is_for_completion(args: &[OsString]) -> bool {
    is_called(args, COMPLETER)
}

pub(crate) fn parse(mut args: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    if is_called(&args, PLUGIN) {
        command = command.bin_name("kubectl flotilla");
    }
    move_namespace_back(&mut args);
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

fn is_called(args: &[OsString], name: &str) -> bool {
    let called = args.first().and_then(|path| Path::new(path).file_name());
    called.is_some_and(|called| called == name)
}

/// `-n` belongs to the commands that have a use for it, but may stand before them, as in kubectl.
fn move_namespace_back(args: &mut Vec<OsString>) {
    let (mut at, mut moved) = (1, Vec::new());
    while let Some(word) = args.get(at).and_then(|word| word.to_str()) {
        if !word.starts_with('-') || word == "--" {
            break;
        }
        // Every flag that may stand here has a value, but for those that end the parsing.
        let has_own_value = word.contains('=') || (!word.starts_with("--") && word.len() > 2);
        let end = args.len().min(at + if has_own_value { 1 } else { 2 });
        if word.starts_with("-n") || word.split('=').next() == Some("--namespace") {
            moved.extend(args.drain(at..end));
        } else {
            at = end;
        }
    }
    let end = args.iter().take_while(|word| *word != "--").count();
    args.splice(end..end, moved);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn the_namespace_may_stand_before_the_command() {
        for (line, expected) in [
            ("f -n a get po", "f get po -n a"),
            (
                "f --context c --namespace=a get -- po",
                "f --context c get --namespace=a -- po",
            ),
            ("f -nget --context=c get po", "f --context=c get po -nget"),
            ("f get -n a po", "f get -n a po"),
            ("f -n", "f -n"),
        ] {
            let mut args = words(line);
            move_namespace_back(&mut args);
            assert_eq!(args, words(expected));
        }
    }

    #[test]
    fn usage_lines_name_the_plugin() {
        let help = |line| parse(words(line)).err().unwrap().to_string();
        let plugin = help("/bin/kubectl-flotilla get --help");
        assert!(plugin.contains("Usage: kubectl flotilla get "), "{plugin}");
        assert!(help("/bin/flotilla get --help").contains("Usage: flotilla get "));
    }
}
