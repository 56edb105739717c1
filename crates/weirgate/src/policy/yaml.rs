//! From a policy's text to its typed form, with `${VAR}` filled in.

use serde::de::DeserializeOwned;
use serde_saphyr::{
    Error, UserMessageFormatter,
    granit_parser::{Event, Parser, ScalarStyle},
};

use crate::{
    setting::{HasPlace, Mistake, unknown},
    text_file::text_without_bom,
};

/// Stand-ins for the braces of `${VAR}`, which inside `[...]` or `{...}` would be YAML's own.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';

pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Environment`] of this process.
pub(super) fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Reads YAML or JSON as a policy is read: `${VAR}` is filled in, and a number keeps its spelling.
pub fn read<T: DeserializeOwned>(text: &str, environment: Environment<'_>) -> Result<T, Mistake> {
    let text = rewrite_scalars(&mask_variables(text_without_bom(text)), environment)?;
    // A snippet could show a secret from the next line.
    let options = serde_saphyr::options! { strict_booleans: true, coerce_quoted_scalars: true, with_snippet: false };
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| explain(&error, &text))
}

fn mask_variables(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut masked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.find(['}', '\n']).filter(|&end| piece[end..].starts_with('}')) {
            Some(end) => masked.extend([&format!("${OPEN}{}{CLOSE}", &piece[..end]), &piece[end + 1..]]),
            None => masked.extend(["${", piece]),
        }
    }
    masked
}

/// Quotes each scalar that has a variable, so that its value stays one piece of text, and each that YAML would read
/// as a number with another spelling, such as `1.10` or `007`.
fn rewrite_scalars(text: &str, environment: Environment<'_>) -> Result<String, Mistake> {
    let (mut rewritten, mut copied) = (String::new(), 0);
    // The main parser reports a fault of syntax, with its place.
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (Event::Scalar { value, style, .. }, Some(range)) = (event, span.byte_range()) else { continue };
        let mistake = |cause: String| Mistake::new(format!("line {}: {cause}", span.start.line()));
        let replacement = if value.contains(OPEN) {
            if text[range.clone()].contains('\n')
                || matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. })
            {
                return Err(mistake("a value with ${...} must be on one line".into()));
            }
            fill_variables(&value, environment).map_err(mistake)?
        } else if matches!(style, ScalarStyle::Plain { .. }) && is_respelled_number(&value) {
            value.into_owned()
        } else {
            continue;
        };
        rewritten.extend([&text[copied..range.start], &serde_json::Value::from(replacement).to_string()]);
        copied = range.end;
    }
    Ok(rewritten + &text[copied..])
}

fn is_respelled_number(value: &str) -> bool {
    let is_plain_integer = value.parse::<u64>().is_ok_and(|number| number.to_string() == value);
    value.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) && !value.contains(' ') && !is_plain_integer
}

fn fill_variables(value: &str, environment: Environment<'_>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once(&format!("${OPEN}")) {
        let (inner, after) = after.split_once(CLOSE).ok_or("a ${...} is not closed within its value")?;
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        filled += before;
        filled += &match (environment(name), default) {
            _ if before.ends_with('$') => format!("{{{inner}}}"),
            (Some(value), None) => value,
            (Some(value), Some(_)) if !value.is_empty() => value,
            (_, Some(default)) => default.to_owned(),
            (None, None) => {
                return Err(format!("the variable {name} is not set: set it, or give a default as ${{{name}:-value}}"));
            }
        };
        rest = after;
    }
    Ok(filled + rest)
}

/// Describes a fault of YAML, with its place and the likely fix.
pub fn explain(error: &Error, text: &str) -> Mistake {
    let at = error.location();
    let message = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        _ => {
            let rendered = error.render_with_formatter(&UserMessageFormatter);
            let cause = rendered.rsplit_once(" at line ").map_or(&*rendered, |(cause, _)| cause);
            let line = at.and_then(|at| text.lines().nth((at.line() as usize).saturating_sub(1))).unwrap_or_default();
            let cause = match cause {
                "expected mapping start" if at.is_some_and(|at| at.column() == 1) => {
                    "expected settings, such as `rules:`"
                }
                "expected mapping start" => "expected `key: value` pairs here",
                "expected sequence start" => "expected a list here: start each item with `- `, or write [a, b]",
                cause => cause,
            };
            format!("{cause}{}", hint(line))
        }
    };
    Mistake { at: at.and_then(|at| at.place()), message }
}

fn hint(line: &str) -> &'static str {
    if line[..line.len() - line.trim_start().len()].contains('\t') {
        ": indent with spaces, not tabs"
    } else if line.contains('\u{a0}') {
        ": replace the no-break space on this line with a plain one"
    } else if (line.contains("/{") || line.contains(" *") || line.contains("[*")) && !line.contains(['"', '\'']) {
        ": put a value that has { or starts with * in quotes"
    } else {
        ""
    }
}
