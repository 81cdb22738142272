//! The `flotilla` binary: arguments and printing. What commands do is in `flotilla_admin`, and the
//! long-lived processes are in `flotilla_server`.

mod commands;
mod flags;
mod invocation;
mod logging;
mod output;
mod signals;

use std::process::ExitCode;

use clap::CommandFactory;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::commands::{Cli, completion};

/// Decoding JSON is mostly allocation, at which the allocators of glibc and musl are slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let (outcome, code_of_error) = if invocation::is_for_completion(&args) {
        let words = args.iter().skip(1).map(|it| it.to_string_lossy().into());
        let answer = completion::for_kubectl(Cli::command(), &Vec::from_iter(words));
        (output::result(answer).map(|()| 0), 1)
    } else {
        let cli = invocation::parse(args).unwrap_or_else(|error| error.exit());
        let code_of_error = cli.code_of_error();
        (run(cli), code_of_error)
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        output::progress(format_args!("error: {error:#}"));
        code_of_error
    }))
}

fn run(cli: Cli) -> anyhow::Result<u8> {
    allow_more_open_files();
    // One thread keeps several cores of API servers busy, and each further one has a heap of its
    // own. A script hands its thread's other work on, so it holds up nothing.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (cores / 2).clamp(1, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        // Reading YAML at its limit of depth takes more than the default of 2 MiB.
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()?;
    // On a worker, so that no wake-up has to cross to the main thread.
    let result = runtime.block_on(runtime.spawn(cli.run()));
    runtime.shutdown_background();
    result?
}

/// Each member takes a socket, and a shell's soft limit is often 256 or 1,024.
fn allow_more_open_files() {
    /// The most that macOS grants when its hard limit says "unlimited".
    const PORTABLE: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(PORTABLE);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(wanted);
        // If it is refused, a small fleet works all the same.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_command_and_flag_is_in_the_manual() {
        fn check(command: &clap::Command) {
            let manual = include_str!("../../../docs/reference/commands.md");
            assert!(
                manual.contains(command.get_name()),
                "{}",
                command.get_name()
            );
            for flag in command
                .get_arguments()
                .filter_map(|argument| argument.get_long())
            {
                assert!(manual.contains(&format!("--{flag}")), "--{flag}");
            }
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        fn check(command: &clap::Command, path: &[&str]) {
            let help = command.get_after_help().map(ToString::to_string);
            let help = help.unwrap_or_default();
            let mut has_own = false;
            for example in help.split(['\n', '|']).map(str::trim) {
                let words = example
                    .split(' ')
                    .take_while(|word| !matches!(*word, ">" | "#"));
                let words: Vec<&str> = words.collect();
                if words[0] == "flotilla" {
                    has_own |= words[1..].starts_with(path);
                    if let Err(error) = Cli::try_parse_from(&words) {
                        panic!("{example}: {error}");
                    }
                }
            }
            assert!(has_own, "the help of {path:?} has no example");
            for subcommand in command.get_subcommands() {
                check(subcommand, &[path, &[subcommand.get_name()]].concat());
            }
        }
        check(&Cli::command(), &[]);
    }

    #[test]
    fn global_flags_go_before_or_after_the_command() {
        for line in [
            "flotilla --kubeconfig f deletions list",
            "flotilla deletions list a --kubeconfig f",
        ] {
            assert_eq!(
                Cli::try_parse_from(line.split(' ')).unwrap().hub.kubeconfig,
                Some("f".into())
            );
        }
    }
}
