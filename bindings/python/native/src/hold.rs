use parking_lot::Mutex;
use pyo3::prelude::*;
use weirgate_host::Ending;

use crate::error::raised;

/// What an admitted request still owes. If it is dropped unfinished, its slots are freed and it stays counted.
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
    #[pyo3(signature = (status, success = None, request_bytes = None, response_bytes = None))]
    fn finish(
        &self,
        status: Option<u16>,
        success: Option<bool>,
        request_bytes: Option<u64>,
        response_bytes: Option<u64>,
    ) -> PyResult<()> {
        let hold = self.hold.lock().take();
        let ending = Ending { status, success, request_bytes, response_bytes };
        hold.map_or(Ok(()), |hold| hold.finish(ending)).map_err(raised)
    }
}
