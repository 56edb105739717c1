//! The two forms of a trial: the whole one, and the short one that every test run has.

/// Whether `scripts/trials --short` is running. It has a debug build and may share its machine, so it judges no time.
pub fn is_short() -> bool {
    std::env::var_os("SHORT_TRIALS").is_some()
}

/// A size or a bound, for the form that is running.
pub fn sized<T>(whole: T, short: T) -> T {
    if is_short() { short } else { whole }
}
