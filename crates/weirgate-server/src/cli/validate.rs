//! `weirgate validate` and `weirgate schema`: help with writing a policy.

use std::fmt::Write;

use weirgate::Policy;

use super::output::print;
use crate::doors::envoy;
use crate::flags::PolicyArgs;

const EXAMPLES: &str = "\
Examples:
  weirgate validate --policy weirgate.yaml
  weirgate validate --envoy-config /data/ratelimit/config";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "validate")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    envoy: envoy::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if let Some(replacement) = args.envoy.load(&args.policy)? {
        print(replacement.summary()?)?;
        if !args.policy.is_given() {
            return Ok(());
        }
    }
    let policy = args.policy.load()?;
    let name = args.policy.policy.as_ref().map_or("The policy".into(), |path| path.display().to_string());
    let mut summary = format!("{name} is valid.\n");
    for rule in policy.rules() {
        let rates: Vec<_> = rule.rates().iter().map(ToString::to_string).collect();
        let colon = if rates.is_empty() { "" } else { ": " };
        let shadow = if rule.is_shadow() { " (shadow)" } else { "" };
        writeln!(summary, "  {}{colon}{}{shadow}", rule.name(), rates.join(", "))?;
    }
    print(summary)
}

pub fn print_schema() -> anyhow::Result<()> {
    print(format!("{:#}\n", Policy::schema()))
}
