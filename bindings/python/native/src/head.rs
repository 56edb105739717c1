//! Reads what a policy needs from a Django request or an ASGI scope.

use std::fmt::Write;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyDict, PyString};
use smallvec::SmallVec;
use weirgate_host::{Needs, RequestHead};

#[derive(Default)]
pub struct OwnedHead<'needs> {
    method: Option<PyBackedStr>,
    target: String,
    peer: Option<PyBackedStr>,
    headers: Vec<(&'needs str, String)>,
}

/// The key of each needed header in Django's `META`.
pub fn meta_keys(py: Python<'_>, needs: &Needs) -> Vec<Py<PyString>> {
    let key = |name: &String| {
        let prefix = if ["content-type", "content-length"].contains(&name.as_str()) { "" } else { "HTTP_" };
        PyString::new(py, &format!("{prefix}{}", name.to_ascii_uppercase().replace('-', "_"))).unbind()
    };
    needs.headers.iter().map(key).collect()
}

impl<'needs> OwnedHead<'needs> {
    #[inline]
    pub fn of_django(request: &Bound<'_, PyAny>, needs: &'needs Needs, keys: &[Py<PyString>]) -> PyResult<Self> {
        let py = request.py();
        let meta = request.getattr(intern!(py, "META"))?.cast_into::<PyDict>()?;
        let mut head = Self { peer: text(&meta, intern!(py, "REMOTE_ADDR"))?, ..Self::default() };
        if needs.method {
            head.method = request.getattr(intern!(py, "method"))?.extract()?;
        }
        if needs.target {
            let path: PyBackedStr = request.getattr(intern!(py, "path_info"))?.extract()?;
            let query = text(&meta, intern!(py, "QUERY_STRING"))?;
            let query = query.as_deref().unwrap_or_default();
            // WSGI gives each byte as a character, whereas under ASGI Django has decoded them.
            match !query.is_ascii() && meta.contains(intern!(py, "wsgi.input"))? {
                true => head.set_target(&path, query.chars().map(|byte| byte as u8)),
                false => head.set_target(&path, query.bytes()),
            }
        }
        for (name, key) in needs.headers.iter().zip(keys) {
            // Tests often give a number.
            if let Some(value) = meta.get_item(key)? {
                head.headers.push((name, value.str()?.to_str()?.to_owned()));
            }
        }
        Ok(head)
    }

    pub fn of_asgi(scope: &Bound<'_, PyDict>, needs: &'needs Needs) -> PyResult<Self> {
        let py = scope.py();
        let mut head = Self::default();
        if let Some(client) = scope.get_item(intern!(py, "client"))?.filter(|client| !client.is_none()) {
            head.peer = client.get_item(0)?.extract()?;
        }
        if needs.method {
            // A WebSocket's scope has no method.
            let method = scope.get_item(intern!(py, "method"))?;
            head.method = method.as_ref().unwrap_or(intern!(py, "GET")).extract()?;
        }
        if needs.target {
            let path: PyBackedStr = scope.as_any().get_item(intern!(py, "path"))?.extract()?;
            // Inside a mounted application, Starlette keeps the server's root under this name.
            let root = text(scope, intern!(py, "app_root_path"))?.or(text(scope, intern!(py, "root_path"))?);
            let routed = path.strip_prefix(root.as_deref().unwrap_or_default()).filter(|rest| rest.starts_with('/'));
            let query = scope.get_item(intern!(py, "query_string"))?;
            let query = query.as_ref().map(|query| query.extract::<PyBackedBytes>()).transpose()?;
            head.set_target(routed.unwrap_or(&path), query.as_deref().unwrap_or_default().iter().copied());
        }
        for header in scope.as_any().get_item(intern!(py, "headers"))?.try_iter()? {
            let header = header?;
            let name: PyBackedBytes = header.get_item(0)?.extract()?;
            if let Some(name) = needs.headers.iter().find(|needed| needed.as_bytes().eq_ignore_ascii_case(&name)) {
                let value: PyBackedBytes = header.get_item(1)?.extract()?;
                head.headers.push((name, value.iter().copied().map(char::from).collect()));
            }
        }
        Ok(head)
    }

    /// Servers give the path decoded, and the engine must not decode it twice.
    fn set_target(&mut self, path: &str, query: impl Iterator<Item = u8>) {
        self.target.reserve(path.len() + query.size_hint().0 + 1);
        path.bytes().for_each(|byte| self.push(byte, b"%?#"));
        let mut query = query.peekable();
        if query.peek().is_some() {
            self.target.push('?');
            query.for_each(|byte| self.push(byte, b"#"));
        }
    }

    fn push(&mut self, byte: u8, reserved: &[u8]) {
        if byte.is_ascii_graphic() && !reserved.contains(&byte) {
            self.target.push(byte.into());
        } else {
            write!(self.target, "%{byte:02X}").expect("a string takes any text");
        }
    }

    #[inline]
    pub fn with_borrowed<R>(&self, work: impl FnOnce(&RequestHead<'_>) -> R) -> R {
        let headers: SmallVec<[_; 4]> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let [method, peer] = [&self.method, &self.peer].map(|text| text.as_deref().unwrap_or_default());
        work(&RequestHead { method, target: &self.target, peer, headers: &headers, ..RequestHead::default() })
    }
}

#[inline]
fn text(map: &Bound<'_, PyDict>, key: &Bound<'_, PyString>) -> PyResult<Option<PyBackedStr>> {
    map.get_item(key)?.map_or(Ok(None), |value| value.extract())
}
