//! `weirgate key`: makes an API key for the policy's `identity`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::de::IgnoredAny;
use weirgate::identity::{ApiKey, new_api_key};

use super::output::print;

const EXAMPLES: &str = "\
Examples:
  weirgate key --user ann --tier premium --file keys.yaml
  weirgate key --user bob --expires 2030-01-31 --field org=acme";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(id = "api_key")]
pub struct Args {
    /// Whose key it is. Keys with the same user share their counters [default: the key counts by itself]
    #[arg(long, env = "WEIRGATE_USER", value_name = "NAME")]
    user: Option<String>,
    /// The key's tier
    #[arg(long, env = "WEIRGATE_TIER", value_name = "NAME")]
    tier: Option<String>,
    /// When the key stops working, such as 2030-01-31 or 2030-01-31T12:00Z
    #[arg(long, env = "WEIRGATE_EXPIRES", value_name = "TIME")]
    expires: Option<String>,
    /// Another field of the entry. May be repeated
    #[arg(long, env = "WEIRGATE_FIELD", value_name = "NAME=VALUE", value_parser = field)]
    field: Vec<(String, String)>,
    /// Add the entry to this file of keys and print only the key [default: print the key, then the entry]
    #[arg(long, env = "WEIRGATE_FILE", value_name = "FILE")]
    file: Option<PathBuf>,
}

fn field(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE, such as org=acme")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let named = [("user", &args.user), ("tier", &args.tier), ("expires", &args.expires)];
    let named = named.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
    let others = args.field.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let ApiKey { key, entry } = new_api_key(named.chain(others)).map_err(anyhow::Error::msg)?;
    let Some(path) = &args.file else { return print(format!("{key}\n{entry}\n")) };
    append(path, &entry).with_context(|| format!("cannot add the key to {}", path.display()))?;
    print(format!("{key}\n"))
}

fn append(path: &Path, entry: &str) -> anyhow::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock()?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    let mut lines = str::from_utf8(weirgate::without_bom(text.as_bytes()))?.lines();
    let first = lines.find(|line| line.trim_start().starts_with("- "));
    let indent = first.map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let addition = format!("{gap}{indent}{entry}\n");
    // A server that watches the file would refuse a broken one. The parser's error is left out, as it may quote a key.
    anyhow::ensure!(
        is_a_list(&(text + &addition)),
        "it is not a YAML list whose entries start with `- `: run this without --file, and add the entry yourself"
    );
    file.write_all(addition.as_bytes())?;
    Ok(file.sync_all()?)
}

fn is_a_list(text: &str) -> bool {
    let most = 2 * text.len();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: most, max_events: most, max_total_scalar_bytes: most },
    };
    serde_saphyr::from_str_with_options::<Vec<BTreeMap<String, IgnoredAny>>>(text, options).is_ok()
}
