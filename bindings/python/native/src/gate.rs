use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use weirgate_host::{Answer, Needs, Setup};

use crate::attributes::Attributes;
use crate::decision::Decision;
use crate::detached::DropsDetached;
use crate::error::raised;
use crate::head::{Head, meta_keys};
use crate::pending::soon;

/// One limiter. A method that asks the store returns its result, or a `Pending` if the store has yet to answer.
#[pyclass(frozen, module = "weirgate._native")]
pub struct Gate {
    gate: DropsDetached<weirgate_host::Gate>,
    /// With the version of the needs that they were made for.
    meta_keys: Mutex<(u32, Arc<[Py<PyString>]>)>,
}

#[pymethods]
impl Gate {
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
        let gate = py.detach(|| weirgate_host::Gate::new(options, &setup)).map_err(raised)?;
        let needs = gate.needs();
        Ok(Self {
            gate: DropsDetached::new(gate),
            meta_keys: Mutex::new((needs.version, meta_keys(py, &needs).into())),
        })
    }

    #[getter]
    fn enabled(&self) -> bool {
        self.gate.enabled()
    }

    /// Whether the signed-in user must be looked up. It holds across reloads.
    #[getter]
    fn needs_user(&self) -> bool {
        self.gate.needs().user
    }

    #[pyo3(signature = (request, user, attributes, earlier, /))]
    fn admit_django(
        this: &Bound<'_, Self>,
        request: &Bound<'_, PyAny>,
        user: &Bound<'_, PyAny>,
        attributes: Option<&Bound<'_, PyDict>>,
        earlier: Option<Py<Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let needs = this.get().gate.needs();
        let head = Head::of_django(request, &needs, &this.get().meta_keys(this.py(), &needs))?;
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
        let needs = this.get().gate.needs();
        Self::admit(this, &Head::of_asgi(scope, &needs)?, &Attributes::read(Some(user), attributes)?, earlier)
    }

    #[pyo3(signature = (user, attributes, /))]
    fn check(this: &Bound<'_, Self>, user: &Bound<'_, PyAny>, attributes: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        let answer = this.get().gate.check(Attributes::read(Some(user), Some(attributes))?.values());
        let gate = this.clone().unbind();
        soon(this.py(), answer, |decision| Decision::checked(decision, Some(gate)))
    }

    #[pyo3(signature = (user, attributes, /))]
    fn peek(&self, user: &Bound<'_, PyAny>, attributes: &Bound<'_, PyDict>) -> PyResult<Py<PyAny>> {
        let answer = self.gate.peek(Attributes::read(Some(user), Some(attributes))?.values());
        soon(user.py(), answer, |decision| Decision::checked(decision, None))
    }

    fn settle(&self, py: Python<'_>, ticket: &str, settlement: &str) -> PyResult<Py<PyAny>> {
        soon(py, self.gate.settle(ticket, settlement), bool::from)
    }

    fn renew(&self, py: Python<'_>, ticket: &str) -> PyResult<Py<PyAny>> {
        soon(py, self.gate.renew(ticket), bool::from)
    }

    fn metrics(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.gate.metrics()).map_err(raised)
    }
}

impl Gate {
    #[inline]
    fn admit(
        this: &Bound<'_, Self>,
        head: &Head<'_>,
        attributes: &Attributes,
        earlier: Option<Py<Decision>>,
    ) -> PyResult<Py<PyAny>> {
        let answer = head.lend(|incoming| this.get().gate.admit(incoming, attributes.values()));
        let gate = this.clone().unbind();
        soon(this.py(), answer, |outcome| Decision::admitted(outcome, gate, earlier))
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
pub struct Checker {
    #[pyo3(get)]
    _gate: Py<Gate>,
}

#[pymethods]
impl Checker {
    #[new]
    fn new(gate: Py<Gate>) -> Self {
        Self { _gate: gate }
    }

    /// Counts a request if it fits. The caller waits out `delay_ms` and settles the `ticket`, if there are any.
    #[pyo3(signature = (user = None, **attributes))]
    fn check(
        &self,
        py: Python<'_>,
        user: Option<&Bound<'_, PyAny>>,
        attributes: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<Decision>> {
        let result = match self._gate.get().gate.check(Attributes::read(user, attributes)?.values()) {
            Answer::Ready(result) => result,
            Answer::Later(pending) => py.detach(|| pending.wait()),
        };
        Py::new(py, Decision::checked(result.map_err(raised)?, Some(self._gate.clone_ref(py))))
    }
}

/// Empties every memory store, for use between an application's tests.
#[pyfunction]
pub fn forget_memory() {
    weirgate_host::forget_memory();
}
