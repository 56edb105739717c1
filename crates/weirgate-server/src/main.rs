//! The `weirgate` command.

mod admin;
mod api;
mod auth;
mod body;
mod cli;
mod envoy;
mod forward_auth;
mod key;
mod listen;
mod logging;
mod problem;
mod proxy;
mod replay;
mod serve;
mod service;
mod text;
mod tls;
mod validate;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(&cli.logging, matches!(&cli.command, Command::Serve(args) if args.replaces_envoys_service()));
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Proxy(args) => proxy::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Key(args) => key::run(args),
        Command::Schema => validate::print_schema(),
        Command::Replay(args) => replay::run(args),
        Command::Admin(command) => admin::commands::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "weirgate", &mut script);
            cli::print(script)
        }
    }
}

/// Output piped into `head` ends this way, which is no failure.
fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
