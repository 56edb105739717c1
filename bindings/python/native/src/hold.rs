use parking_lot::Mutex;
use pyo3::prelude::*;
use weirgate_host::Completion;

use crate::error::to_py_error;

/// A request's slots and open charges. If it is dropped unfinished, the slots are freed and the request stays counted.
#[pyclass(frozen, module = "weirgate._native")]
pub struct Hold {
    hold: Mutex<Option<weirgate_host::Hold>>,
    #[pyo3(get)]
    counts_bytes: bool,
}

impl From<weirgate_host::Hold> for Hold {
    fn from(hold: weirgate_host::Hold) -> Self {
        Self { counts_bytes: hold.counts_bytes(), hold: Mutex::new(Some(hold)) }
    }
}

#[pymethods]
impl Hold {
    /// Never waits. Only the first call counts.
    #[pyo3(signature = (status, success, may_clear, request_bytes, response_bytes, /))]
    fn finish(
        &self,
        status: Option<u16>,
        success: Option<bool>,
        may_clear: bool,
        request_bytes: Option<u64>,
        response_bytes: Option<u64>,
    ) -> PyResult<()> {
        let hold = self.hold.lock().take();
        let completion = Completion { status, success, request_bytes, response_bytes };
        let finish = if may_clear { weirgate_host::Hold::finish } else { weirgate_host::Hold::finish_without_clearing };
        hold.map_or(Ok(()), |hold| finish(hold, completion)).map_err(to_py_error)
    }
}
