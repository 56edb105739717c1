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
        MaybeReady::Pending(pending) => Pending(Mutex::new(Some(Box::new((pending, translate))))).into_py_any(py),
    }
}

#[pyclass(frozen, module = "weirgate._native")]
pub struct Pending(Mutex<Option<Box<dyn Awaited>>>);

#[pymethods]
impl Pending {
    /// Blocks, without the GIL.
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.take()?.wait(py)
    }

    /// Calls `done(result, error)` from another thread.
    fn then(&self, done: Py<PyAny>) -> PyResult<()> {
        self.take()?.then(done);
        Ok(())
    }
}

impl Pending {
    fn take(&self) -> PyResult<Box<dyn Awaited>> {
        self.0.lock().take().ok_or_else(|| PyRuntimeError::new_err("this result has been taken"))
    }
}

trait Awaited: Send {
    fn wait(self: Box<Self>, py: Python<'_>) -> PyResult<Py<PyAny>>;
    fn then(self: Box<Self>, done: Py<PyAny>);
}

impl<T, R, F> Awaited for (weirgate_host::Pending<T>, F)
where
    T: Send + 'static,
    R: for<'py> IntoPyObject<'py>,
    F: FnOnce(T) -> R + Send + 'static,
{
    fn wait(self: Box<Self>, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (pending, translate) = *self;
        translate(py.detach(|| pending.wait()).map_err(to_py_error)?).into_py_any(py)
    }

    fn then(self: Box<Self>, done: Py<PyAny>) {
        let (pending, translate) = *self;
        pending.then(move |result| {
            // An interpreter that is shutting down has no one left to tell.
            Python::try_attach(move |py| {
                let called = match result.map_err(to_py_error).and_then(|value| translate(value).into_py_any(py)) {
                    Ok(value) => done.call1(py, (value, py.None())),
                    Err(error) => done.call1(py, (py.None(), error)),
                };
                if let Err(error) = called {
                    error.write_unraisable(py, Some(done.bind(py)));
                }
            });
        });
    }
}
