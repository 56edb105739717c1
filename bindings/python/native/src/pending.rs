//! Results that Redis has yet to give.

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use weirgate_host::MaybeReady;

use crate::error::to_py_error;

/// The translated result if it is ready, and otherwise a [`Pending`].
#[inline]
pub fn value_or_pending<T: Send + 'static, R: for<'py> IntoPyObject<'py>>(
    py: Python<'_>,
    result: MaybeReady<T>,
    translate: impl FnOnce(T) -> R + Send + 'static,
) -> PyResult<Py<PyAny>> {
    match result {
        MaybeReady::Ready(result) => translate(result.map_err(to_py_error)?).into_py_any(py),
        MaybeReady::Pending(pending) => {
            let pending = pending.map(|value| -> IntoPython { Box::new(|py| translate(value).into_py_any(py)) });
            Pending(Mutex::new(Some(pending))).into_py_any(py)
        }
    }
}

/// A result that becomes a Python object once the GIL is held.
type IntoPython = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

#[pyclass(frozen, module = "weirgate._native")]
pub struct Pending(Mutex<Option<weirgate_host::Pending<IntoPython>>>);

#[pymethods]
impl Pending {
    /// Blocks, without the GIL.
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let pending = self.take()?;
        py.detach(|| pending.wait()).map_err(to_py_error)?(py)
    }

    /// Calls `done(result, error)` from another thread.
    fn then(&self, done: Py<PyAny>) -> PyResult<()> {
        self.take()?.then(move |result| {
            // Does nothing if the interpreter is shutting down.
            Python::try_attach(move |py| {
                let called = match result.map_err(to_py_error).and_then(|into_python| into_python(py)) {
                    Ok(value) => done.call1(py, (value, py.None())),
                    Err(error) => done.call1(py, (py.None(), error)),
                };
                if let Err(error) = called {
                    error.write_unraisable(py, Some(done.bind(py)));
                }
            });
        });
        Ok(())
    }
}

impl Pending {
    fn take(&self) -> PyResult<weirgate_host::Pending<IntoPython>> {
        self.0.lock().take().ok_or_else(|| PyRuntimeError::new_err("this result has been taken"))
    }
}
