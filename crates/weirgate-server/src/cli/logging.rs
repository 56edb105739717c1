//! The log, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
#[group(id = "logging")]
pub struct Args {
    /// The least severe messages to show: off, error, warn, info or debug [default: info]
    #[arg(long, global = true, env = "WEIRGATE_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    /// How to write each message [default: text]
    #[arg(long, global = true, env = "WEIRGATE_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// With `inherits`, envoyproxy/ratelimit's `LOG_LEVEL` and `LOG_FORMAT` are the defaults of the flags.
pub fn start(args: &Args, inherits: bool) {
    let inherited = |name| std::env::var(name).ok().filter(|value| inherits && !value.is_empty());
    let level = args.log_level.or_else(|| Some(inherited("LOG_LEVEL")?.parse().unwrap_or(LevelFilter::WARN)));
    let level = level.unwrap_or(LevelFilter::INFO);
    let format = args.log_format.or_else(|| clap::ValueEnum::from_str(&inherited("LOG_FORMAT")?, true).ok());
    // Below warnings, the HTTP libraries log whole frames, credentials included.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("weirgate", level);
    // A closed or full standard error must not stop the server.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    // Windows' older console prints the codes of colours as text.
    let has_colours = cfg!(unix) && std::io::stderr().is_terminal();
    let lines = match format.unwrap_or(Format::Text) {
        Format::Text => lines.with_target(false).with_ansi(has_colours).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(lines).init();
}
