//! Reloads what was read from files when those files change.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use weirgate::policy::Stamp;

const POLL: Duration = Duration::from_millis(250);
/// As much as the main thread has, so that what loads at start-up also reloads.
const STACK_BYTES: usize = 8 << 20;

/// A thread that watches files. It ends with its last handle.
#[derive(Clone)]
pub struct Watch(mpsc::Sender<()>);

impl Watch {
    /// Calls `reload` whenever `look` has moved on from `loaded` and then held still, so that a file is not read in
    /// the middle of being written.
    pub fn start(
        mut loaded: Vec<Stamp>,
        look: impl Fn() -> Vec<Stamp> + Send + 'static,
        reload: impl Fn() + Send + 'static,
    ) -> std::io::Result<Self> {
        let (sender, orders) = mpsc::channel();
        let mut previous = loaded.clone();
        std::thread::Builder::new().name("watch".into()).stack_size(STACK_BYTES).spawn(move || {
            while let order @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = orders.recv_timeout(POLL) {
                let present = look();
                if order.is_ok() || (present != loaded && present == previous) {
                    loaded.clone_from(&present);
                    reload();
                }
                previous = present;
            }
        })?;
        Ok(Self(sender))
    }

    /// Reloads now, whether or not anything has changed.
    pub fn reload(&self) {
        let _ = self.0.send(());
    }
}
