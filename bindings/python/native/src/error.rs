use pyo3::{PyErr, import_exception};
use weirgate_host::Error;

import_exception!(weirgate._errors, OptionError);
import_exception!(weirgate._errors, InputError);
import_exception!(weirgate._errors, StoreError);
import_exception!(weirgate._errors, PanicError);

pub fn to_py_error(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Option(_) => OptionError::new_err(message),
        Error::Input(_) => InputError::new_err(message),
        Error::Store(_) => StoreError::new_err(message),
        Error::Panic(_) => PanicError::new_err(message),
    }
}
