//! `weirgate replay`: runs traces and access logs through a policy, in their own time.
//!
//! `input` gives lines, `format` makes entries of them, `traffic` puts those in order, `simulation` decides them, and
//! `tally` adds the decisions up to the `summary` that `output` shows.

mod args;
mod census;
mod client;
mod entry;
mod flaws;
mod format;
mod input;
mod line;
mod output;
mod privacy;
mod reorder;
mod simulation;
mod suggest;
mod summary;
mod tally;
mod timeline;
mod traffic;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use weirgate::Policy;

pub use self::args::Args;
use self::entry::Wanted;
use self::line::Line;
use self::output::html::Page;
use self::output::text::Text;
use self::simulation::Simulation;
use self::suggest::Search;
use self::summary::Summary;
use self::tally::Tally;
use self::traffic::Traffic;

/// Replays what `args` names through `policy`, and prints the result. `policy_name` goes in the report's title.
pub fn run(args: &Args, policy: &Policy, policy_name: Option<&str>) -> Result<()> {
    let other = args.other_policy()?;
    let traffic = Traffic {
        inputs: args.inputs()?,
        wanted: Wanted::new(policy.attributes().chain(other.iter().flat_map(Policy::attributes))),
        reorder: args.reorder,
        shows_progress: !(args.decisions && io::stdout().is_terminal()),
    };
    let mut stdout = BufWriter::new(io::stdout().lock());
    let mut summary = replay(args, &traffic, policy, other.as_ref(), &mut stdout)?;
    stdout.flush()?;
    summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if args.suggest {
        let search = Search { traffic: &traffic, load: args.load, share: args.share };
        summary.suggest = Some(search.run(policy, &summary.rules)?);
    }

    if args.json {
        write_json_line(&mut stdout, &summary)?;
    } else if !args.decisions {
        write!(stdout, "{}", Text(&summary))?;
    }
    if let Some(path) = &args.report {
        let subject =
            format!("{}, with {}", input::names(&traffic.inputs), policy_name.unwrap_or("the default policy"));
        let page = Page { summary: &summary, subject: &subject };
        std::fs::write(path, page.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(stdout.flush()?)
}

fn replay(
    args: &Args,
    traffic: &Traffic,
    policy: &Policy,
    other: Option<&Policy>,
    out: &mut impl Write,
) -> Result<Summary> {
    let mut simulation = Simulation::new(policy, args.load);
    let mut other = other.map(|other| Simulation::new(other, args.load));
    let mut tally = Tally::new(policy, &traffic.inputs);
    let flaws = traffic.read("Replaying", |entry, flaws| {
        let line = Line { entry, wanted: &traffic.wanted };
        let request = line.request();
        let other_outcome = other.as_mut().map(|other| other.run(line, &request));
        // Decisions are large, so they stay where they are.
        match (&simulation.run(line, &request), other_outcome.as_ref().map_or(Ok(&None), Result::as_ref)) {
            (Ok(Some(decision)), Ok(other_decision)) => {
                tally.add(line, &request, (&simulation, decision), other.as_ref().zip(other_decision.as_ref()));
                if args.decisions {
                    write_json_line(out, decision)?;
                }
            }
            (Err(error), _) | (_, Err(error)) => flaws.skip(entry.place, error.to_string().into(), b""),
            (Ok(None), _) => {}
        }
        Ok(ControlFlow::Continue(()))
    })?;

    let summary = tally.finish(args.compare.as_ref().map(|path| path.display().to_string()), args.top.into());
    if summary.requests == 0 {
        let cause = flaws.first_skipped.map(|first| format!(". {}", first.describe(&traffic.inputs)));
        bail!("{} has no readable line with a request{}", input::names(&traffic.inputs), cause.unwrap_or_default());
    }
    Ok(Summary { skipped: flaws.skipped, late: flaws.late, warnings: flaws.warnings(&traffic.inputs), ..summary })
}

fn write_json_line(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}
