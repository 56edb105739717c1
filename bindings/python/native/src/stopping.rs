use pyo3::{Python, pyfunction};

/// Hands back all that this process holds in its stores.
#[pyfunction]
pub fn close_all(py: Python<'_>) {
    py.detach(weirgate_host::close_all);
}

/// The same, but running requests keep their slots.
#[pyfunction]
pub fn leave_all(py: Python<'_>) {
    py.detach(weirgate_host::leave_all);
}
