//! `--access-log`: a JSON line for each request, which `weirgate replay` reads.

mod entry;
mod file;
mod line;
mod queue;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Builder;
use std::time::Duration;

use anyhow::Context;
use prometheus_client::registry::Registry;
use tracing::warn;

use self::file::LogFile;
use self::queue::Queue;

/// How long the exit waits for the last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Requests only add lines to a queue. One thread writes them, and another reports those that are dropped, because the
/// first may be stuck in a write.
#[derive(Clone)]
pub struct AccessLog(Arc<Queue>);

/// Dropping it writes what is left.
pub struct FlushGuard {
    queue: Arc<Queue>,
    _stop_reporting: mpsc::Sender<()>,
}

impl AccessLog {
    /// `-` is standard output.
    pub fn start(path: &Path, registry: &mut Registry) -> anyhow::Result<(Self, FlushGuard)> {
        let mut file = LogFile::new(path).with_context(|| format!("--access-log: cannot open {}", path.display()))?;
        let (queue, (stop_reporting, stopped)) = (Arc::new(Queue::default()), mpsc::channel());
        let help = "Lines that the access log could not take";
        registry.register("weirgate_access_log_dropped_lines", help, queue.dropped.clone());
        let (written, reported) = (queue.clone(), queue.clone());
        Builder::new().name("access-log".into()).spawn(move || file.write_from(&written))?;
        Builder::new().name("access-log-drops".into()).spawn(move || {
            let mut wait = CHECK_INTERVAL;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                wait = if report_drops(&reported) { WARNING_INTERVAL } else { CHECK_INTERVAL };
            }
        })?;
        Ok((Self(queue.clone()), FlushGuard { queue, _stop_reporting: stop_reporting }))
    }

    /// Opens the file by its name again, after it has been rotated.
    pub fn reopen(&self) {
        self.0.ask_to_reopen();
    }
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        self.queue.close(FLUSH_TIMEOUT);
        report_drops(&self.queue);
    }
}

/// Returns whether there were any since the last report.
fn report_drops(queue: &Queue) -> bool {
    let (count, error) = queue.take_unreported();
    if count > 0 {
        let cause = error.map_or("it is not being read or written fast enough".into(), |error| error.to_string());
        warn!("the access log has dropped {count} lines: {cause}");
    }
    count > 0
}
