//! Requests over time, as stacked bars. They are HTML elements, not SVG, so that the labels keep their size on a phone.

use std::fmt::{self, Write};

use jiff::SignedDuration;
use weirgate::{Micros, SECOND};

use super::Escaped;
use crate::format::time::timestamp;
use crate::output::count;
use crate::timeline::{Step, Timeline};

/// Draws one chart, and a second if there is an `other` policy under comparison.
pub fn write(out: &mut String, timeline: &Timeline, other: Option<&str>) -> fmt::Result {
    writeln!(out, "<h3>Requests in each {:#}</h3>", SignedDuration::from_micros(timeline.width as i64))?;
    plot(out, timeline, |step| step.denied)?;
    if let Some(other) = other {
        writeln!(out, "<h3>The same, with {}</h3>", Escaped(other))?;
        plot(out, timeline, |step| step.denied_by_other)?;
    }
    Ok(())
}

fn plot(out: &mut String, Timeline { start, width, steps }: &Timeline, denied: fn(&Step) -> u64) -> fmt::Result {
    let top = round_up(steps.iter().map(|step| step.requests).max().unwrap_or(0));
    writeln!(out, r#"<p class="legend"><i class="allowed"></i>Allowed <i class="refused"></i>Refused</p>"#)?;
    writeln!(out, r#"<div class="chart" role="img" aria-label="Allowed and refused requests over time">"#)?;
    writeln!(
        out,
        r#"<div class="counts"><span>{}</span><span>{}</span><span>0</span></div>"#,
        count(top),
        count(top / 2)
    )?;
    writeln!(out, r#"<div class="bars">"#)?;
    for (position, step) in (0..).zip(steps) {
        let (refused, allowed) = (denied(step), step.requests - denied(step));
        let time = label(start + position * width, *width);
        write!(out, r#"<div title="{time}: {} allowed, {} refused">"#, count(allowed), count(refused))?;
        for (class, part) in [("refused", refused), ("allowed", allowed)].into_iter().filter(|(_, part)| *part > 0) {
            write!(out, r#"<i class="{class}" style="height:{:.2}%"></i>"#, 100.0 * part as f64 / top as f64)?;
        }
        writeln!(out, "</div>")?;
    }
    let [first, middle, last] = [0, 1, 2].map(|half| label(start + steps.len() as u64 * width * half / 2, *width));
    writeln!(
        out,
        r#"</div><div class="times"><span>{first}</span><span>{middle}</span><span>{last} UTC</span></div></div>"#
    )
}

fn label(time: Micros, step_width: Micros) -> String {
    let format = match step_width / SECOND {
        ..60 => "%H:%M:%S",
        60..86_400 => "%b %-d %H:%M",
        _ => "%Y-%m-%d",
    };
    timestamp(time).strftime(format).to_string()
}

/// The least round, even number that is no smaller.
fn round_up(number: u64) -> u64 {
    let unit = 10u64.pow(number.max(1).ilog10());
    number.max(1).next_multiple_of(if unit == 1 { 2 } else { unit })
}
