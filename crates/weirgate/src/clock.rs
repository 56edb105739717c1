//! The only module that reads time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use crate::Micros;

const SYNC_EVERY: Micros = 1_000_000;
/// A clock that is ahead of the operating system's stands still for `PAUSE` in each `SLEW_EVERY`: it runs 1% slow.
const SLEW_EVERY: Micros = 10_000;
const PAUSE: Micros = 100;

static SYSTEM: LazyLock<SystemClock> = LazyLock::new(SystemClock::new);

/// A source of Unix time in microseconds. Clones tell the same time.
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
    System(&'static SystemClock),
    Manual(Arc<AtomicU64>),
    /// The system's time, and how far ahead of it this clock is.
    Ahead(&'static SystemClock, Arc<AtomicU64>),
}

impl Clock {
    /// The machine's time. It follows the operating system's clock forward at once, and back only by running slow.
    pub fn system() -> Self {
        Self(Source::System(&SYSTEM))
    }

    /// A clock that moves only when told to, for tests and replays.
    pub fn manual(start: Micros) -> Self {
        Self(Source::Manual(Arc::new(AtomicU64::new(start))))
    }

    /// A clock that runs as the system's does, and that [`advance`](Self::advance) moves ahead of it.
    pub fn adjustable() -> Self {
        Self(Source::Ahead(&SYSTEM, Arc::default()))
    }

    /// The present time.
    #[inline]
    pub fn now(&self) -> Micros {
        match &self.0 {
            Source::System(system) => system.now(),
            Source::Manual(time) => time.load(Relaxed),
            Source::Ahead(system, by) => system.now().saturating_add(by.load(Relaxed)),
        }
    }

    /// The operating system's own reading, on which processes agree. It is slower than [`Clock::now`] and may step back.
    pub fn wall(&self) -> Micros {
        match &self.0 {
            Source::System(_) => wall_time(),
            Source::Manual(time) => time.load(Relaxed),
            Source::Ahead(_, by) => wall_time().saturating_add(by.load(Relaxed)),
        }
    }

    /// Whether this clock moves only when told to.
    #[cfg(feature = "redis")]
    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.0, Source::Manual(_))
    }

    /// Moves a manual clock to `now`, even backwards. Other clocks ignore this.
    pub fn set(&self, now: Micros) {
        if let Source::Manual(time) = &self.0 {
            time.store(now, Relaxed);
        }
    }

    /// Moves a manual or adjustable clock forward. The system clock ignores this.
    pub fn advance(&self, by: Duration) {
        if let Source::Manual(time) | Source::Ahead(_, time) = &self.0 {
            time.update(Relaxed, Relaxed, |now| now.saturating_add(micros(by)));
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

/// A duration in whole microseconds.
pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

#[expect(clippy::disallowed_methods, reason = "this is the one place that reads the operating system's clock")]
fn wall_time() -> Micros {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, micros)
}

/// The processor's counter, which costs less than half of a call for the time, kept in step with the wall clock.
#[derive(Debug)]
struct SystemClock {
    counter: quanta::Clock,
    alignment: Alignment,
}

impl SystemClock {
    fn new() -> Self {
        let clock = Self { counter: quanta::Clock::new(), alignment: Alignment::default() };
        let wall = wall_time();
        clock.alignment.start(clock.ticks(), wall);
        clock
    }

    #[inline]
    fn ticks(&self) -> Micros {
        self.counter.delta_as_nanos(0, self.counter.raw()) / 1000
    }

    #[inline]
    fn now(&self) -> Micros {
        let ticks = self.ticks();
        if self.alignment.is_due(ticks) { self.sync() } else { self.alignment.time_at(ticks) }
    }

    #[cold]
    fn sync(&self) -> Micros {
        let (before, wall, after) = (self.ticks(), wall_time(), self.ticks());
        self.alignment.sync(before, wall, after);
        self.alignment.time_at(after)
    }
}

/// Turns counter readings into Unix time. It holds no lock, so a forked child can go on using it.
#[derive(Debug, Default)]
struct Alignment {
    offset: AtomicU64,
    floor: AtomicU64,
    due_at: AtomicU64,
}

impl Alignment {
    fn start(&self, ticks: Micros, wall: Micros) {
        self.offset.store(wall.wrapping_sub(ticks), Relaxed);
        self.due_at.store(ticks + SYNC_EVERY, Relaxed);
    }

    #[inline]
    fn time_at(&self, ticks: Micros) -> Micros {
        ticks.wrapping_add(self.offset.load(Acquire)).max(self.floor.load(Relaxed))
    }

    /// Also true when the counter has restarted, as it may after a suspend.
    #[inline]
    fn is_due(&self, ticks: Micros) -> bool {
        self.due_at.load(Acquire).wrapping_sub(ticks) > 2 * SYNC_EVERY
    }

    /// `wall` was read between the counter readings `before` and `after`, so a thread that was descheduled there
    /// corrects nothing that it cannot be sure of.
    fn sync(&self, before: Micros, wall: Micros, after: Micros) {
        let offset = self.offset.load(Acquire);
        let behind = wall.saturating_sub(after.wrapping_add(offset));
        let ahead = before.wrapping_add(offset).saturating_sub(wall);
        self.floor.fetch_max(after.wrapping_add(offset), Relaxed);
        let corrected = offset.wrapping_add(behind).wrapping_sub(ahead.min(PAUSE));
        // Of several threads that saw the same error, one corrects it.
        let _ = self.offset.compare_exchange(offset, corrected, Release, Relaxed);
        self.due_at.store(after + if ahead > PAUSE { SLEW_EVERY } else { SYNC_EVERY }, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Micros = 1_800_000_000_000_000;

    fn read(alignment: &Alignment, ticks: Micros, wall: Micros) -> Micros {
        if alignment.is_due(ticks) {
            alignment.sync(ticks, wall, ticks);
        }
        alignment.time_at(ticks)
    }

    fn started(ticks: Micros) -> Alignment {
        let alignment = Alignment::default();
        alignment.start(ticks, START);
        alignment
    }

    #[test]
    fn a_step_forward_is_followed() {
        assert_eq!(read(&started(0), 1_000_001, START + 60_000_000), START + 60_000_000);
    }

    #[test]
    fn a_step_back_is_absorbed_without_going_back() {
        let alignment = started(0);
        let mut last = START;
        for ticks in (0..15_000_000).step_by(50) {
            let now = read(&alignment, ticks, START - 100_000 + ticks);
            assert!(now >= last, "went back at {ticks}");
            last = now;
        }
        assert_eq!(last, START - 100_000 + 14_999_950);
    }

    #[test]
    fn a_restarted_counter_does_not_stop_time() {
        assert_eq!(read(&started(3_600_000_000), 5, START + 9_000_000), START + 9_000_000);
    }

    #[test]
    fn a_slow_reading_corrects_nothing() {
        let alignment = started(0);
        alignment.sync(1_000_000, START + 1_200_000, 1_500_000);
        assert_eq!(alignment.time_at(1_600_000), START + 1_600_000);
    }

    #[test]
    fn the_system_clock_tells_unix_time() {
        let clock = Clock::system();
        let (before, now, after) = (clock.wall(), clock.now(), clock.wall());
        assert!((before - 1_000_000..after + 1_000_000).contains(&now));
    }

    #[test]
    fn clones_of_a_manual_clock_move_together() {
        let clock = Clock::manual(5);
        clock.clone().advance(Duration::from_millis(1));
        assert_eq!((clock.now(), clock.wall()), (1005, 1005));
        clock.set(2);
        assert_eq!(clock.now(), 2);
    }
}
