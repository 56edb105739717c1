use std::ops::Deref;

use pyo3::Python;

/// Gives up the GIL to drop its value. A limiter waits for Redis as it closes.
pub struct DropsDetached<T: Send>(Option<T>);

impl<T: Send> DropsDetached<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for DropsDetached<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the value")
    }
}

impl<T: Send> Drop for DropsDetached<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        Python::try_attach(|py| py.detach(|| drop(value)));
    }
}
