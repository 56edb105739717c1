//! Sends the library's log to standard error.

use std::sync::Once;

use tracing::level_filters::LevelFilter;

use crate::error::Error;

pub(crate) fn start() -> Result<(), Error> {
    static ONCE: Once = Once::new();
    let level = match std::env::var("WEIRGATE_LOG").ok().filter(|level| !level.is_empty()) {
        None => LevelFilter::INFO,
        Some(level) => level.parse().map_err(|error| Error::Option(format!("WEIRGATE_LOG: {error}")))?,
    };
    ONCE.call_once(|| {
        // Fails only if a Rust application that embeds a binding has a subscriber already, which is then used.
        let _ =
            tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).with_max_level(level).try_init();
    });
    Ok(())
}
