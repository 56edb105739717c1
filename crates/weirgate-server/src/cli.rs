//! The command line, and the flags that several commands share.

use std::io::Write;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{logging, replay};

const EXAMPLES: &str = "\
Examples:
  weirgate proxy --upstream http://127.0.0.1:3000 --limit 5/minute
  weirgate serve --policy weirgate.yaml --store redis://127.0.0.1:6379
  weirgate validate --policy weirgate.yaml
  weirgate replay --limit 100/minute access.log

Every flag has a variable: --admin-listen is WEIRGATE_ADMIN_LISTEN.";

/// Exact, fast API rate limiting
#[derive(Parser)]
#[command(name = "weirgate", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub logging: logging::Args,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run traces or access logs through a policy in their own time, touching no store
    Replay(replay::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  weirgate completions bash > /etc/bash_completion.d/weirgate")]
    Completions { shell: clap_complete::Shell },
}

/// Which policy to enforce.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    /// The policy file
    #[arg(long, short, env = "WEIRGATE_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// One limit for each client, in place of a policy file [default: 100/minute]
    #[arg(long, short, env = "WEIRGATE_LIMIT", value_name = "RATE", conflicts_with = "policy")]
    pub limit: Option<String>,
}

/// Writes to standard output, where `print!` would panic on a closed pipe.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(text.as_ref())?)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn flags_without_their_variable(command: &clap::Command) -> Vec<String> {
        let own = command.get_arguments().filter_map(|flag| {
            let long = flag.get_long()?;
            let variable = format!("WEIRGATE_{}", long.to_uppercase().replace('-', "_"));
            (flag.get_env() != Some(variable.as_ref())).then(|| format!("{} --{long}", command.get_name()))
        });
        own.chain(command.get_subcommands().flat_map(flags_without_their_variable)).collect()
    }

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_flag_has_a_variable_named_after_it() {
        assert_eq!(flags_without_their_variable(&Cli::command()), [""; 0]);
    }
}
