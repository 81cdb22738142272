//! The controller's log.

use std::io::IsTerminal;

use anyhow::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, registry};

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How much is logged: one of error, warn, info, debug and trace
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: Level,
    /// How each line of the log is written
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    /// Logs to `file`, or else to stderr.
    pub(crate) fn start(&self, file: Option<std::fs::File>) -> Result<()> {
        let is_terminal = file.is_none() && std::io::stderr().is_terminal();
        let has_colour = is_terminal && std::env::var_os("NO_COLOR").is_none();
        let writer = file.map_or_else(|| BoxMakeWriter::new(std::io::stderr), BoxMakeWriter::new);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(writer)
            .with_target(false)
            .log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(has_colour).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let subscriber = registry().with(lines).with(ours(self.log_level));
        Ok(tracing::subscriber::set_global_default(subscriber)?)
    }
}

/// Dependencies log bodies and headers, which hold Secrets and tokens, so none of them is heard.
fn ours(level: Level) -> Targets {
    Targets::new().with_target("flotilla", level)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_dependency_is_heard_at_any_level() {
        let filter = ours(Level::TRACE);
        assert!(filter.would_enable("flotilla_runtime::engine", &Level::TRACE));
        for target in [
            "kube_client::client",
            "hyper_util::client",
            "h2::codec",
            "rustls",
        ] {
            assert!(!filter.would_enable(target, &Level::ERROR), "{target}");
        }
    }
}
