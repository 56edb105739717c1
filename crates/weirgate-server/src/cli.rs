//! The command line, and the flags that several commands share.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, Subcommand};
use weirgate::Policy;

use crate::{admin, key, logging, proxy, replay, serve, validate};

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
    /// Limit the requests to an application, as its reverse proxy
    Proxy(proxy::Args),
    /// Give decisions to applications and gateways
    Serve(serve::Args),
    /// Load a policy as the server would, and exit with 0 if it is valid
    Validate(validate::Args),
    /// Run traces or access logs through a policy in their own time, touching no store
    Replay(replay::Args),
    /// Make an API key, and its entry for the file of keys
    Key(key::Args),
    #[command(flatten)]
    Admin(admin::commands::Command),
    /// Print the policy file's JSON Schema, for editors
    Schema,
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

impl PolicyArgs {
    pub fn is_given(&self) -> bool {
        self.policy.is_some() || self.limit.is_some()
    }

    pub fn load(&self) -> anyhow::Result<Policy> {
        match (&self.policy, &self.limit) {
            (Some(file), _) => Ok(Policy::load(file)?),
            (None, Some(rate)) => Policy::from_limit(rate).context("--limit"),
            (None, None) => Ok(Policy::default()),
        }
    }
}

/// Reads a flag such as `500ms`, `30s` or `5m`. A number alone is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
    let parsed = format!("{text}{unit}").to_lowercase().parse::<jiff::SignedDuration>().ok();
    let duration = parsed.and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|time| !time.is_zero() && *time <= YEAR)
        .ok_or("write a time above zero, such as 500ms, 30s or 5m".into())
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
    fn times_are_read_as_people_type_them() {
        for (text, millis) in [("30", 30_000), ("1.5", 1500), ("500ms", 500), ("2 min", 120_000), ("1H", 3_600_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "-1s", "soon", "999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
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
