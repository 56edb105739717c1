//! The flags of `weirgate replay`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use weirgate::identity::KeySetFetches;
use weirgate::{Micros, Policy, SECOND};

use super::format::{LogFormat, share_of, time};
use super::input::Input;

const EXAMPLES: &str = "\
Examples:
  weirgate replay --limit 100/minute /var/log/nginx/access.log*
  weirgate replay --policy weirgate.yaml --compare stricter.yaml --report report.html access.log
  weirgate replay --policy weirgate.yaml --compare stricter.yaml --fail-above 1% access.log
  weirgate replay --policy weirgate.yaml --suggest --share 0.5% access.log.gz
  weirgate replay --policy weirgate.yaml --decisions trace.jsonl";

/// The flags of `weirgate replay`, apart from those that choose the policy.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReplayArgs {
    /// Traces or access logs, plain or gzipped. With none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An nginx log_format that describes the lines, for a log that is not recognized without it
    #[arg(long, env = "WEIRGATE_LINE_FORMAT", value_name = "FORMAT", allow_hyphen_values = true)]
    pub(crate) line_format: Option<LogFormat>,
    /// How far out of order a line may be
    #[arg(long, env = "WEIRGATE_REORDER", value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub(crate) reorder: Micros,
    /// The load until a trace gives another, such as 85% [default: 0%]
    #[arg(long, env = "WEIRGATE_LOAD", value_name = "SHARE", value_parser = share)]
    pub(crate) load: Option<f64>,
    /// Show which clients this other policy would newly refuse
    #[arg(long, env = "WEIRGATE_COMPARE", value_name = "FILE")]
    pub(crate) compare: Option<PathBuf>,
    /// Exit with 1 if more than this share of clients is newly refused under --compare, such as 1%
    #[arg(long, env = "WEIRGATE_FAIL_ABOVE", value_name = "SHARE", requires = "compare", value_parser = percentage)]
    pub(crate) fail_above: Option<f64>,
    /// Find each rule's tightest limit that refuses at most --share of its clients
    #[arg(long, env = "WEIRGATE_SUGGEST")]
    pub(crate) suggest: bool,
    /// The share of clients that a suggested limit may refuse
    #[arg(long, env = "WEIRGATE_SHARE", value_name = "SHARE", default_value = "1%", value_parser = share)]
    pub(crate) share: f64,

    /// Print each decision as a line of JSON, in place of the summary
    #[arg(long, env = "WEIRGATE_DECISIONS", help_heading = "Output")]
    pub(crate) decisions: bool,
    /// Print the summary as JSON
    #[arg(long, env = "WEIRGATE_JSON", help_heading = "Output")]
    pub(crate) json: bool,
    /// Also draw the summary as a web page
    #[arg(long, env = "WEIRGATE_REPORT", value_name = "FILE.html", help_heading = "Output", value_parser = page)]
    pub(crate) report: Option<PathBuf>,
    /// How many clients to list, or `all`
    #[arg(long, env = "WEIRGATE_TOP", value_name = "N", default_value = "10", help_heading = "Output")]
    #[arg(value_parser = length)]
    pub(crate) top: usize,
    /// List only the clients whose name or rule contains this text
    #[arg(long, env = "WEIRGATE_SEARCH", value_name = "TEXT", help_heading = "Output")]
    pub(crate) search: Option<String>,
}

impl ReplayArgs {
    pub(crate) fn inputs(&self) -> Result<Vec<Input>> {
        let is_typed = self.files.is_empty() && io::stdin().is_terminal();
        ensure!(!is_typed, "name a trace or an access log to replay, or pipe one in");
        let mut paths: Vec<_> = self.files.iter().map(PathBuf::as_path).collect();
        if paths.is_empty() {
            paths.push(Path::new("-"));
        }
        ensure!(paths.iter().filter(|path| **path == "-").count() < 2, "standard input (-) can be read only once");
        let mut inputs = paths.into_iter().map(Input::new).collect::<Result<Vec<_>>>()?;
        if self.suggest {
            inputs.iter_mut().try_for_each(Input::make_rereadable)?;
        }
        Ok(inputs)
    }

    pub(crate) fn other_policy(&self) -> Result<Option<Policy>> {
        Ok(self.compare.as_ref().map(|path| Policy::load_fetching(path, KeySetFetches::Once)).transpose()?)
    }
}

fn duration(text: &str) -> Result<Micros, String> {
    let seconds = text.parse().ok().and_then(|seconds| time::duration_of(seconds, SECOND as f64));
    seconds.map_or_else(|| time::duration_with_unit(text), Ok)
}

fn share(text: &str) -> Result<f64, &'static str> {
    share_of(text).ok_or("write a percentage such as 1%, or a fraction from 0 to 1")
}

/// Refuses a bare `1`, which is meant as 1% but would read as all clients, and so never fail.
fn percentage(text: &str) -> Result<f64, &'static str> {
    share(text).and_then(|share| if share < 1.0 || text.contains('%') { Ok(share) } else { Err("write 1% or 100%") })
}

fn length(text: &str) -> Result<usize, &'static str> {
    if text.eq_ignore_ascii_case("all") { Ok(usize::MAX) } else { text.parse().map_err(|_| "write a number, or `all`") }
}

/// Demands `.html`, so that `--report a.log b.log`, with the report's name forgotten, cannot overwrite a log.
fn page(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_html =
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    if is_html { Ok(path) } else { Err("the report's name must end in .html") }
}
