//! `weirgate replay`.

use crate::cli::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    anyhow::bail!("nothing to replay through {:?}", args.policy)
}
