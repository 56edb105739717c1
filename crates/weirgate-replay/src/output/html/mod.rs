//! The summary as one page that runs no script and fetches nothing.

mod chart;

use std::fmt::{self, Write};

use super::{Cell, Figure, Table, sections};
use crate::summary::Summary;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Weirgate replay</title>"#;

/// Escapes text for use between tags or in a quoted attribute.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(character)),
            _ => out.write_char(character),
        })
    }
}

/// `subject` says what was replayed, and through which policy.
pub fn write(out: &mut String, summary: &Summary, subject: &str) -> fmt::Result {
    writeln!(out, "{HEAD}\n<style>\n{}</style>\n<main>", include_str!("report.css"))?;
    writeln!(out, "<h1>Weirgate replay</h1>\n<p>{}</p>", Escaped(subject))?;
    for warning in &summary.warnings {
        writeln!(out, r#"<p class="warning">{}</p>"#, Escaped(warning))?;
    }
    for (position, section) in sections(summary).iter().enumerate() {
        writeln!(out, "<section>\n<h2>{}</h2>", Escaped(&section.title))?;
        figures(out, &section.figures)?;
        if position == 0 {
            let other = summary.compare.as_ref().map(|comparison| comparison.policy.as_str());
            chart::write(out, &summary.timeline, other)?;
        }
        section.tables.iter().try_for_each(|each| table(out, each))?;
        writeln!(out, "</section>")?;
    }
    writeln!(out, "</main>\n</html>")
}

fn figures(out: &mut String, figures: &[Figure]) -> fmt::Result {
    writeln!(out, "<dl>")?;
    for Figure { label, value, detail } in figures {
        writeln!(out, "<div><dt>{label}</dt><dd><b>{value}</b> {}</dd></div>", Escaped(detail))?;
    }
    writeln!(out, "</dl>")
}

fn table(out: &mut String, table: &Table) -> fmt::Result {
    if !table.caption.is_empty() {
        writeln!(out, "<h3>{}</h3>", table.caption)?;
    }
    write!(out, r#"<div class="scrolls" tabindex="0"><table><tr>"#)?;
    for (position, column) in table.columns.iter().enumerate() {
        let class = if table.is_numeric(position) { r#" class="number""# } else { "" };
        write!(out, r#"<th scope="col"{class}>{column}</th>"#)?;
    }
    for row in &table.rows {
        write!(out, "</tr>\n<tr>")?;
        for cell in row {
            let text = cell.text();
            let text = Escaped(&text);
            match cell {
                Cell::Text(_) => write!(out, "<td>{text}</td>"),
                Cell::Count(_) => write!(out, r#"<td class="number">{text}</td>"#),
                Cell::Share(part, whole) => {
                    let width = 100 * part / whole.max(&1);
                    write!(out, r#"<td class="number">{text}<i class="share" style="--share:{width}%"></i></td>"#)
                }
            }?;
        }
    }
    writeln!(out, "</tr></table></div>")
}
