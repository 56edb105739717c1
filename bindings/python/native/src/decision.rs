use std::iter::successors;

use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use weirgate_host::Outcome;

use crate::gate::Gate;
use crate::headers;
use crate::hold::Hold;

/// The answer to a request. It is true if the request is allowed.
///
/// If the request passed other limiters before this one, it speaks for them all.
#[pyclass(frozen, module = "weirgate")]
pub struct Decision {
    answer: Answer,
    gate: Option<Py<Gate>>,
    earlier: Option<Py<Decision>>,
}

#[allow(clippy::large_enum_variant, reason = "a plain check is spared an allocation")]
enum Answer {
    Checked(weirgate_host::Decision),
    Admitted(Box<Outcome>, Mutex<Option<Box<weirgate_host::Hold>>>),
}

impl Decision {
    #[inline]
    pub fn checked(decision: weirgate_host::Decision, gate: Option<Py<Gate>>) -> Self {
        Self { answer: Answer::Checked(decision), gate, earlier: None }
    }

    #[inline]
    pub fn admitted(mut outcome: Outcome, gate: Py<Gate>, earlier: Option<Py<Self>>) -> Self {
        // A test may put one request through a view again, and what it was told before no longer stands.
        let is_repeat = |link: &Self| link.gate.as_ref().is_some_and(|other| other.is(&gate));
        let earlier = earlier.filter(|earlier| !earlier.get().chain().any(is_repeat));
        let hold = Mutex::new(outcome.hold.take().map(Box::new));
        Self { answer: Answer::Admitted(Box::new(outcome), hold), gate: Some(gate), earlier }
    }

    #[inline]
    fn own(&self) -> &weirgate_host::Decision {
        match &self.answer {
            Answer::Checked(decision) => decision,
            Answer::Admitted(outcome, _) => &outcome.decision,
        }
    }

    /// The latest decision first.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |link| link.earlier.as_ref().map(Py::get))
    }

    fn outcome(&self) -> Option<&Outcome> {
        match &self.answer {
            Answer::Checked(_) => None,
            Answer::Admitted(outcome, _) => Some(outcome),
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.chain().filter_map(Self::outcome)
    }

    fn binding(&self) -> Option<&weirgate_host::LimitStatus> {
        match self.allowed() {
            true => self.chain().filter_map(|link| link.own().binding()).min_by_key(|limit| limit.remaining),
            false => self.own().binding(),
        }
    }

    fn delegate<'py>(
        this: &Bound<'py, Self>,
        function: &str,
        settlement: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let tickets = this.get().chain().filter_map(|link| Some((link.gate.as_ref()?, link.own().ticket.as_ref()?)));
        let settlement = settlement.cloned().unwrap_or_else(|| PyDict::new(py));
        py.import(intern!(py, "weirgate._settling"))?.call_method1(function, (tickets.collect::<Vec<_>>(), settlement))
    }
}

#[pymethods]
impl Decision {
    #[getter]
    fn allowed(&self) -> bool {
        self.own().allowed
    }

    #[getter]
    fn degraded(&self) -> bool {
        self.allowed() && self.chain().any(|link| link.own().degraded)
    }

    #[getter]
    fn status(&self) -> u16 {
        self.own().status()
    }

    #[getter]
    fn delay_ms(&self) -> u64 {
        self.own().delay_ms
    }

    #[getter]
    fn retry_after_ms(&self) -> Option<u64> {
        self.own().retry_after_ms
    }

    #[getter]
    fn denied_by(&self) -> Vec<&'static str> {
        self.own().denied_by.to_vec()
    }

    #[getter]
    fn limits(&self) -> Vec<LimitStatus> {
        let mut limits = self.earlier.as_ref().map(|earlier| earlier.get().limits()).unwrap_or_default();
        limits.extend(self.own().limits.iter().map(LimitStatus::from));
        limits
    }

    #[getter]
    fn limit(&self) -> Option<u64> {
        self.binding().map(|limit| limit.limit)
    }

    #[getter]
    fn remaining(&self) -> Option<u64> {
        self.binding().map(|limit| limit.remaining)
    }

    #[getter]
    fn reset_ms(&self) -> Option<u64> {
        self.binding().map(|limit| limit.reset_ms)
    }

    #[getter]
    fn ticket(&self) -> Option<&str> {
        self.chain().find_map(|link| link.own().ticket.as_deref())
    }

    /// Reports true costs or the outcome, such as `tokens=812`, and says whether anything was open.
    #[pyo3(signature = (**settlement))]
    fn settle<'py>(this: &Bound<'py, Self>, settlement: Option<&Bound<'py, PyDict>>) -> PyResult<Bound<'py, PyAny>> {
        Self::delegate(this, "settle", settlement)
    }

    /// `settle`, without blocking the event loop.
    #[pyo3(signature = (**settlement))]
    fn asettle<'py>(this: &Bound<'py, Self>, settlement: Option<&Bound<'py, PyDict>>) -> PyResult<Bound<'py, PyAny>> {
        Self::delegate(this, "asettle", settlement)
    }

    fn __bool__(&self) -> bool {
        self.allowed()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let fields = (self.allowed(), self.degraded(), self.remaining(), self.retry_after_ms());
        let form = intern!(py, "Decision(allowed={}, degraded={}, remaining={}, retry_after_ms={})");
        form.call_method1("format", fields).map(Bound::unbind)
    }

    /// It never changes, and a copied request must keep it.
    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    #[staticmethod]
    fn _unlimited() -> Self {
        Self::checked(weirgate_host::Decision::allow(0), None)
    }

    /// Whether the request is allowed at once and owes nothing, so that only headers are left to do.
    #[getter]
    fn _is_plain(&self) -> bool {
        let owes = matches!(&self.answer, Answer::Admitted(_, hold) if hold.lock().is_some());
        self.allowed() && self.delay_ms() == 0 && !owes
    }

    /// The hold leaves, because a request can keep its decision alive for long after it has ended.
    fn _take_hold(&self) -> Option<Hold> {
        let Answer::Admitted(_, hold) = &self.answer else { return None };
        hold.lock().take().map(|hold| Hold::from(*hold))
    }

    #[getter]
    fn _body(&self) -> &[u8] {
        self.outcome().map_or("", Outcome::body).as_bytes()
    }

    fn _write_django_headers(&self, response: &Bound<'_, PyAny>) -> PyResult<()> {
        headers::write_django(self.outcomes(), response)
    }

    fn _asgi_headers<'py>(&self, present: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        headers::join_asgi(self.outcomes(), present)
    }
}

/// How one limit stands after a decision.
#[pyclass(frozen, get_all, eq, module = "weirgate")]
#[derive(PartialEq)]
pub struct LimitStatus {
    name: &'static str,
    rule: &'static str,
    limit: u64,
    remaining: u64,
    reset_ms: u64,
    shadow: bool,
}

#[pymethods]
impl LimitStatus {
    fn __repr__(&self) -> String {
        let Self { name, limit, remaining, reset_ms, .. } = self;
        format!("LimitStatus(name={name:?}, limit={limit}, remaining={remaining}, reset_ms={reset_ms})")
    }
}

impl From<&weirgate_host::LimitStatus> for LimitStatus {
    fn from(status: &weirgate_host::LimitStatus) -> Self {
        let weirgate_host::LimitStatus { name, rule, limit, remaining, reset_ms, shadow, .. } = *status;
        Self { name, rule, limit, remaining, reset_ms, shadow }
    }
}
