//! Puts the rate limit headers on a response.

use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use weirgate_host::{Outcome, stack_headers};

const EXPOSE: &str = "Access-Control-Expose-Headers";

type Header = (String, String);

/// Writes straight to the dictionary behind `response.headers`, which maps a name in lower case to the name and value.
/// The checks that this skips would cost more than the rest of the request's limiting, and all our text is plain ASCII.
///
/// Rate limit headers that are there already are replaced, because they come from a cache or from an inner limiter,
/// which `latest_first` includes.
pub fn write_django<'a>(latest_first: impl Iterator<Item = &'a Outcome>, response: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = response.py();
    let store = response.getattr(intern!(py, "headers"))?.getattr(intern!(py, "_store"))?.cast_into::<PyDict>()?;
    each_header(latest_first, |name, value| {
        let (lower, spelled) = spellings(py, name);
        if name == EXPOSE
            && let Some(present) = store.get_item(&lower)?
        {
            let theirs: PyBackedStr = present.get_item(1)?.extract()?;
            let [theirs, ours] = [&*theirs, value].map(|names| [(EXPOSE.to_owned(), names.to_owned())]);
            return store.set_item(lower, (spelled, &stack_headers(&theirs, &ours)[0].1));
        }
        store.set_item(lower, (spelled, value))
    })
}

/// The application's headers and ours. What an inner application says of its own limits is never loosened.
pub fn join_asgi<'a, 'py>(
    latest_first: impl Iterator<Item = &'a Outcome>,
    present: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyList>> {
    let py = present.py();
    let (joined, mut theirs) = (PyList::empty(py), Vec::<Header>::new());
    for header in present.try_iter()? {
        let header = header?;
        let name: PyBackedBytes = header.get_item(0)?.extract()?;
        if !is_about_limits(&name) {
            joined.append(header)?;
            continue;
        }
        let value: PyBackedBytes = header.get_item(1)?.extract()?;
        let [name, value] = [name, value].map(|bytes| bytes.iter().copied().map(char::from).collect());
        theirs.push((name, value));
    }
    let append = |name: &str, value: &str| {
        let name = PyBytes::new_with(py, name.len(), |lower| {
            lower.copy_from_slice(name.as_bytes());
            lower.make_ascii_lowercase();
            Ok(())
        })?;
        match value.is_ascii() {
            true => joined.append((name, value.as_bytes())),
            false => joined.append((name, PyBytes::new(py, &value.chars().map(|byte| byte as u8).collect::<Vec<_>>()))),
        }
    };
    if theirs.is_empty() {
        each_header(latest_first, append)?;
    } else {
        stack_headers(&stacked(latest_first), &theirs).iter().try_for_each(|(name, value)| append(name, value))?;
    }
    Ok(joined)
}

fn is_about_limits(name: &[u8]) -> bool {
    let starts = |start: &&str| name.get(..start.len()).is_some_and(|part| part.eq_ignore_ascii_case(start.as_bytes()));
    ["ratelimit", "x-ratelimit-", "retry-after", EXPOSE].iter().any(starts)
}

#[inline]
fn each_header<'a>(
    latest_first: impl Iterator<Item = &'a Outcome>,
    mut visit: impl FnMut(&str, &str) -> PyResult<()>,
) -> PyResult<()> {
    let mut outcomes = latest_first.peekable();
    let Some(latest) = outcomes.next() else { return Ok(()) };
    if outcomes.peek().is_some() {
        return stacked([latest].into_iter().chain(outcomes)).iter().try_for_each(|(name, value)| visit(name, value));
    }
    let mut result = Ok(());
    latest.each_header(|name, value| {
        if result.is_ok() {
            result = visit(name, value);
        }
    });
    result
}

fn stacked<'a>(latest_first: impl Iterator<Item = &'a Outcome>) -> Vec<Header> {
    latest_first.fold(Vec::new(), |later, outcome| {
        let mut earlier = Vec::new();
        outcome.each_header(|name, value| earlier.push((name.to_owned(), value.to_owned())));
        stack_headers(&earlier, &later)
    })
}

/// One of the dozen names that the engine writes, in lower case and as it is spelled. Each is made and hashed once.
fn spellings<'py>(py: Python<'py>, name: &str) -> (Bound<'py, PyString>, Bound<'py, PyString>) {
    static KNOWN: Mutex<Vec<(String, [Py<PyString>; 2])>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock();
    let index = known.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
        known.push((name.to_owned(), [&name.to_ascii_lowercase(), name].map(|text| PyString::new(py, text).unbind())));
        known.len() - 1
    });
    known[index].1.each_ref().map(|text| text.bind(py).clone()).into()
}
