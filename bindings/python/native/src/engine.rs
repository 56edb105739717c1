use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use weirgate_host::{MaybeReady, Needs, Setup};

use crate::attributes::Attributes;
use crate::decision::Decision;
use crate::detached::DropsDetached;
use crate::error::to_py_error;
use crate::head::{OwnedHead, meta_keys};
use crate::pending::value_or_pending;

/// One limiter. A method that asks the store returns its result, or a `Pending` if the store has yet to answer.
#[pyclass(frozen, module = "weirgate._native")]
pub struct Engine {
    engine: DropsDetached<weirgate_host::Engine>,
    /// The keys of the needed headers in Django's `META`, and the version of the needs that they were made for.
    meta_keys: Mutex<(u32, Arc<[Py<PyString>]>)>,
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (options, *, name = None, custom_attributes = false, defaults = None, proxies = None))]
    fn new(
        py: Python<'_>,
        options: &str,
        name: Option<&str>,
        custom_attributes: bool,
        defaults: Option<&str>,
        proxies: Option<(String, String)>,
    ) -> PyResult<Self> {
        let proxies = proxies.as_ref().map(|(setting, value)| (setting.as_str(), value.as_str()));
        let setup = Setup { name, custom_attributes, defaults, proxies, ..Setup::default() };
        let engine = py.detach(|| weirgate_host::Engine::new(options, &setup)).map_err(to_py_error)?;
        let needs = engine.needs();
        Ok(Self {
            engine: DropsDetached::new(engine),
            meta_keys: Mutex::new((needs.version, meta_keys(py, &needs).into())),
        })
    }

    #[getter]
    fn enabled(&self) -> bool {
        self.engine.enabled()
    }

    /// Whether the signed-in user must be looked up. It holds across reloads.
    #[getter]
    fn needs_user(&self) -> bool {
        self.engine.needs().user
    }

    #[pyo3(signature = (request, user, attributes, earlier, /))]
    fn admit_django(
        this: &Bound<'_, Self>,
        request: &Bound<'_, PyAny>,
        user: &Bound<'_, PyAny>,
        attributes: Option<&Bound<'_, PyDict>>,
        earlier: Option<Py<Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let needs = this.get().engine.needs();
        let head = OwnedHead::of_django(request, &needs, &this.get().meta_keys(this.py(), &needs))?;
        Self::admit(this, &head, &Attributes::read(Some(user), attributes)?, earlier)
    }

    #[pyo3(signature = (scope, user, attributes, earlier, /))]
    fn admit_asgi(
        this: &Bound<'_, Self>,
        scope: &Bound<'_, PyDict>,
        user: &Bound<'_, PyAny>,
        attributes: Option<&Bound<'_, PyDict>>,
        earlier: Option<Py<Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let needs = this.get().engine.needs();
        Self::admit(this, &OwnedHead::of_asgi(scope, &needs)?, &Attributes::read(Some(user), attributes)?, earlier)
    }

    #[pyo3(signature = (user, attributes, /))]
    fn check(this: &Bound<'_, Self>, user: &Bound<'_, PyAny>, attributes: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        let result = this.get().engine.check(Attributes::read(Some(user), Some(attributes))?.values());
        let engine = this.clone().into_any().unbind();
        value_or_pending(this.py(), result, |decision| Decision::checked(decision, Some(engine)))
    }

    #[pyo3(signature = (user, attributes, /))]
    fn peek(&self, user: &Bound<'_, PyAny>, attributes: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        let result = self.engine.peek(Attributes::read(Some(user), Some(attributes))?.values());
        value_or_pending(user.py(), result, |decision| Decision::checked(decision, None))
    }

    fn settle(&self, py: Python<'_>, ticket: &str, settlement: &str) -> PyResult<Py<PyAny>> {
        value_or_pending(py, self.engine.settle(ticket, settlement), bool::from)
    }

    fn renew(&self, py: Python<'_>, ticket: &str) -> PyResult<Py<PyAny>> {
        value_or_pending(py, self.engine.renew(ticket), bool::from)
    }

    fn metrics(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.engine.metrics()).map_err(to_py_error)
    }
}

impl Engine {
    #[inline]
    fn admit(
        this: &Bound<'_, Self>,
        head: &OwnedHead<'_>,
        attributes: &Attributes,
        earlier: Option<Py<Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let engine = this.clone().into_any().unbind();
        // A test may put one request through a view twice. The second pass starts afresh.
        let earlier = earlier.filter(|earlier| !earlier.get().covers(&engine));
        let merged = earlier.as_ref().and_then(|earlier| earlier.get().merged());
        let result = head.with_borrowed(|head| this.get().engine.admit(head, attributes.values(), merged));
        value_or_pending(this.py(), result, |decision| Decision::admitted(decision, engine, earlier))
    }

    #[inline]
    fn meta_keys(&self, py: Python<'_>, needs: &Needs) -> Arc<[Py<PyString>]> {
        // Making a string never runs Python code, so the GIL is not given up while this is locked.
        let mut known = self.meta_keys.lock();
        if known.0 != needs.version {
            *known = (needs.version, meta_keys(py, needs).into());
        }
        known.1.clone()
    }
}

/// The base of `Limiter`. Its `check` is here because a call through Python would add a sixth to its time.
#[pyclass(frozen, subclass, module = "weirgate._native")]
pub struct LimiterBase {
    #[pyo3(get)]
    _engine: Py<Engine>,
}

#[pymethods]
impl LimiterBase {
    #[new]
    fn new(engine: Py<Engine>) -> Self {
        Self { _engine: engine }
    }

    /// Counts a request if it fits. The caller waits out `delay_ms` and settles the `ticket`, if there are any.
    #[pyo3(signature = (user = None, **attributes))]
    fn check(
        &self,
        py: Python<'_>,
        user: Option<&Bound<'_, PyAny>>,
        attributes: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<Decision>> {
        let result = match self._engine.get().engine.check(Attributes::read(user, attributes)?.values()) {
            MaybeReady::Ready(result) => result,
            MaybeReady::Pending(pending) => py.detach(|| pending.wait()),
        };
        Py::new(py, Decision::checked(result.map_err(to_py_error)?, Some(self._engine.clone_ref(py).into_any())))
    }
}

/// Empties every memory store, for use between an application's tests.
#[pyfunction]
pub fn forget_memory() {
    weirgate_host::forget_memory();
}
