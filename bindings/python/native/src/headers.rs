//! Puts the rate limit headers on a response.

use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use weirgate_host::MergedDecision;

const EXPOSE: &str = "Access-Control-Expose-Headers";

/// Writes straight to the dictionary behind `response.headers`, which maps a name in lower case to the name and value.
/// The checks that this skips would cost more than the rest of the request's limiting, and all our text is plain ASCII.
///
/// Rate limit headers that are there already are replaced, because they come from a cache or from an inner limiter,
/// which `decision` covers.
pub fn write_django(decision: &MergedDecision, response: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = response.py();
    let store = response.getattr(intern!(py, "headers"))?.getattr(intern!(py, "_store"))?.cast_into::<PyDict>()?;
    try_each_header(decision, |name, value| {
        let (lower, spelled) = spellings(py, name);
        if name == EXPOSE
            && let Some(present) = store.get_item(&lower)?
        {
            let exposed: PyBackedStr = present.get_item(1)?.extract()?;
            if exposed.contains(value) {
                return Ok(());
            }
            return store.set_item(lower, (spelled, format!("{exposed}, {value}")));
        }
        store.set_item(lower, (spelled, value))
    })
}

/// The application's headers and ours. What the application says of its own limits is never loosened.
pub fn join_asgi<'py>(decision: &MergedDecision, present: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
    let py = present.py();
    let (joined, mut about_limits) = (PyList::empty(py), HeaderMap::new());
    for header in present.try_iter()? {
        let header = header?;
        let name: PyBackedBytes = header.get_item(0)?.extract()?;
        if is_about_limits(&name)
            && let Ok(name) = HeaderName::from_bytes(&name)
            && let Ok(value) = HeaderValue::from_bytes(&header.get_item(1)?.extract::<PyBackedBytes>()?)
        {
            about_limits.append(name, value);
        } else {
            joined.append(header)?;
        }
    }
    let append = |name: &str, value: &[u8]| {
        let name = PyBytes::new_with(py, name.len(), |lower| {
            lower.copy_from_slice(name.as_bytes());
            lower.make_ascii_lowercase();
            Ok(())
        })?;
        joined.append((name, value))
    };
    if about_limits.is_empty() {
        try_each_header(decision, |name, value| append(name, value.as_bytes()))?;
    } else {
        decision.write_headers(&mut about_limits);
        about_limits.iter().try_for_each(|(name, value)| append(name.as_str(), value.as_bytes()))?;
    }
    Ok(joined)
}

fn is_about_limits(name: &[u8]) -> bool {
    let starts = |start: &&str| name.get(..start.len()).is_some_and(|part| part.eq_ignore_ascii_case(start.as_bytes()));
    ["ratelimit", "x-ratelimit-", "retry-after", EXPOSE].iter().any(starts)
}

#[inline]
fn try_each_header(decision: &MergedDecision, mut visit: impl FnMut(&str, &str) -> PyResult<()>) -> PyResult<()> {
    let mut result = Ok(());
    decision.each_header(|name, value| {
        if result.is_ok() {
            result = visit(name, value);
        }
    });
    result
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
