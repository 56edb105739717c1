//! Reads what a policy needs from a Django request or an ASGI scope.

use std::fmt::Write;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyDict, PyString};
use smallvec::SmallVec;
use weirgate_host::{Needs, PREFLIGHT_HEADERS, RequestHead};

use crate::peer::{self, Peer};

#[derive(Default)]
pub struct OwnedHead<'needs> {
    method: Option<PyBackedStr>,
    target: String,
    /// How much of the target leads to the application.
    mount_length: usize,
    peer: Option<PyBackedStr>,
    /// Whether the server has put a forwarded address in the peer's place, so that the peer is unknown.
    pub is_peer_lost: bool,
    headers: Vec<(&'needs str, String)>,
}

/// The key of each needed header in Django's `META`.
pub fn meta_keys(py: Python<'_>, needs: &Needs) -> Vec<Py<PyString>> {
    needs.headers.iter().map(|name| PyString::new(py, &meta_key(name)).unbind()).collect()
}

fn meta_key(name: &str) -> String {
    let prefix = if ["content-type", "content-length"].contains(&name) { "" } else { "HTTP_" };
    format!("{prefix}{}", name.to_ascii_uppercase().replace('-', "_"))
}

impl<'needs> OwnedHead<'needs> {
    #[inline]
    pub fn of_django(
        request: &Bound<'_, PyAny>,
        needs: &'needs Needs,
        keys: &[Py<PyString>],
        knows_preflights: bool,
    ) -> PyResult<Self> {
        let py = request.py();
        let meta = request.getattr(intern!(py, "META"))?.cast_into::<PyDict>()?;
        let mut head = Self { peer: text(&meta, intern!(py, "REMOTE_ADDR"))?, ..Self::default() };
        if meta.contains(intern!(py, "HTTP_X_FORWARDED_FOR"))? || meta.contains(intern!(py, "HTTP_FORWARDED"))? {
            head.follow_scope(request)?;
        }
        head.method = request.getattr(intern!(py, "method"))?.extract()?;
        if needs.target {
            let path: PyBackedStr = request.getattr(intern!(py, "path_info"))?.extract()?;
            let script_name = text(&meta, intern!(py, "SCRIPT_NAME"))?;
            let mount = script_name.as_deref().unwrap_or_default().trim_end_matches('/');
            let query = text(&meta, intern!(py, "QUERY_STRING"))?;
            let query = query.as_deref().unwrap_or_default();
            // WSGI gives each byte as a character, whereas under ASGI Django has decoded them.
            match !query.is_ascii() && meta.contains(intern!(py, "wsgi.input"))? {
                true => head.set_target(mount, &path, query.chars().map(|byte| byte as u8)),
                false => head.set_target(mount, &path, query.bytes()),
            }
        }
        for (name, key) in needs.headers.iter().zip(keys) {
            // Tests often give a number.
            if let Some(value) = meta.get_item(key)? {
                head.headers.push((name, value.str()?.to_str()?.to_owned()));
            }
        }
        if head.is_options() && knows_preflights {
            for name in PREFLIGHT_HEADERS.into_iter().filter(|name| !needs.headers.iter().any(|it| it == name)) {
                // WSGI may give an absent length as empty.
                if let Some(value) = meta.get_item(meta_key(name))?.filter(|value| value.ne("").unwrap_or(true)) {
                    head.headers.push((name, value.str()?.to_str()?.to_owned()));
                }
            }
        }
        Ok(head)
    }

    pub fn of_asgi(scope: &Bound<'_, PyDict>, needs: &'needs Needs) -> PyResult<Self> {
        let py = scope.py();
        let mut head = Self::default();
        head.set_peer(peer::of_scope(scope)?);
        // A WebSocket's scope has no method.
        let method = scope.get_item(intern!(py, "method"))?;
        head.method = method.as_ref().unwrap_or(intern!(py, "GET")).extract()?;
        let for_preflight = if head.is_options() { &PREFLIGHT_HEADERS[..] } else { &[] };
        let wanted = || needs.headers.iter().map(String::as_str).chain(for_preflight.iter().copied());
        if needs.target {
            let path: PyBackedStr = scope.as_any().get_item(intern!(py, "path"))?.extract()?;
            let root = text(scope, intern!(py, "root_path"))?;
            let root = root.as_deref().unwrap_or_default().trim_end_matches('/');
            // Some servers have removed the root already.
            let routed = path.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'));
            let query = scope.get_item(intern!(py, "query_string"))?;
            let query = query.as_ref().map(|query| query.extract::<PyBackedBytes>()).transpose()?;
            head.set_target(root, routed.unwrap_or(&path), query.as_deref().unwrap_or_default().iter().copied());
        }
        for header in scope.as_any().get_item(intern!(py, "headers"))?.try_iter()? {
            let header = header?;
            let name: PyBackedBytes = header.get_item(0)?.extract()?;
            if let Some(name) = wanted().find(|wanted| wanted.as_bytes().eq_ignore_ascii_case(&name)) {
                let value: PyBackedBytes = header.get_item(1)?.extract()?;
                head.headers.push((name, value.iter().copied().map(char::from).collect()));
            }
        }
        Ok(head)
    }

    /// Under ASGI, Django's `REMOTE_ADDR` is the scope's client, unless the application's own middleware has set it.
    fn follow_scope(&mut self, request: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = request.py();
        let scope = request.getattr_opt(intern!(py, "scope"))?;
        let Some(Ok(scope)) = scope.map(Bound::cast_into::<PyDict>) else { return Ok(()) };
        if let Some(client) = scope.get_item(intern!(py, "client"))?.filter(|client| !client.is_none())
            && client.get_item(0)?.eq(self.peer.as_deref())?
        {
            self.set_peer(peer::of_scope(&scope)?);
        }
        Ok(())
    }

    #[inline]
    fn is_options(&self) -> bool {
        self.method.as_deref() == Some("OPTIONS")
    }

    fn set_peer(&mut self, peer: Peer) {
        (self.peer, self.is_peer_lost) = match peer {
            Peer::Known(peer) => (peer, false),
            Peer::Lost => (None, true),
        };
    }

    /// Servers give the path decoded, and the engine must not decode it twice.
    fn set_target(&mut self, mount: &str, path: &str, query: impl Iterator<Item = u8>) {
        self.target.reserve(mount.len() + path.len() + query.size_hint().0 + 1);
        mount.bytes().for_each(|byte| self.push(byte, b"%?#"));
        self.mount_length = self.target.len();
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
        let (target, mount) = (self.target.as_str(), &self.target[..self.mount_length]);
        let peer = if self.is_peer_lost { "unknown" } else { peer };
        work(&RequestHead { method, target, mount, peer, headers: &headers, ..RequestHead::default() })
    }
}

/// Whether a Django request or an ASGI scope has Basic credentials.
pub fn has_password(request: &Bound<'_, PyAny>) -> PyResult<bool> {
    let py = request.py();
    let is_basic = |value: &[u8]| value.trim_ascii_start().get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"basic"));
    if !request.is_instance_of::<PyDict>() {
        let meta = request.getattr(intern!(py, "META"))?.cast_into::<PyDict>()?;
        let value = meta.get_item(intern!(py, "HTTP_AUTHORIZATION"))?;
        return Ok(value.and_then(|it| it.extract::<PyBackedStr>().ok()).is_some_and(|it| is_basic(it.as_bytes())));
    }
    for header in request.get_item(intern!(py, "headers"))?.try_iter()? {
        let header = header?;
        if header.get_item(0)?.extract::<PyBackedBytes>()?.eq_ignore_ascii_case(b"authorization")
            && is_basic(&header.get_item(1)?.extract::<PyBackedBytes>()?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

#[inline]
fn text(map: &Bound<'_, PyDict>, key: &Bound<'_, PyString>) -> PyResult<Option<PyBackedStr>> {
    map.get_item(key)?.map_or(Ok(None), |value| value.extract())
}
