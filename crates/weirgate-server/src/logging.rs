//! The log, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
#[group(id = "logging")]
pub struct Args {
    /// The least severe messages to show: off, error, warn, info or debug
    #[arg(long, global = true, env = "WEIRGATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// How to write each message
    #[arg(long, global = true, env = "WEIRGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn start(args: &Args) {
    // Below warnings, the HTTP libraries log whole frames, credentials included.
    let filter =
        Targets::new().with_default(args.log_level.min(LevelFilter::WARN)).with_target("weirgate", args.log_level);
    // A closed or full standard error must not stop the server.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match args.log_format {
        Format::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(lines).init();
}
