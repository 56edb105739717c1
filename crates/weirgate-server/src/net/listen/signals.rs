//! The signals that reload or stop the server.

use std::io;

#[cfg(windows)]
use tokio::signal::windows;

#[derive(PartialEq)]
pub enum Signal {
    Reload,
    Stop,
}

#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    pub fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) -> Signal {
        let [hangup, terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => Signal::Reload,
            _ = terminate.recv() => Signal::Stop,
            _ = interrupt.recv() => Signal::Stop,
        }
    }
}

/// Service wrappers send Ctrl-C or Ctrl-Break, and a container is stopped as if the system were shutting down.
#[cfg(windows)]
pub struct Signals(windows::CtrlC, windows::CtrlBreak, windows::CtrlClose, windows::CtrlShutdown);

#[cfg(windows)]
impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self(windows::ctrl_c()?, windows::ctrl_break()?, windows::ctrl_close()?, windows::ctrl_shutdown()?))
    }

    pub async fn next(&mut self) -> Signal {
        let Self(ctrl_c, ctrl_break, close, shutdown) = self;
        tokio::select! {
            _ = ctrl_c.recv() => Signal::Stop,
            _ = ctrl_break.recv() => Signal::Stop,
            _ = close.recv() => Signal::Stop,
            _ = shutdown.recv() => Signal::Stop,
        }
    }
}
