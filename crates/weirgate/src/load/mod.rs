//! How busy the service is: the level that a rule's `load:` is compared with.

mod cpu;
#[cfg(feature = "ecs")]
mod ecs;
mod peak;
mod spec;
mod upstream;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;

pub use self::spec::FULL_LOAD;
pub(crate) use self::spec::LoadSpec;
pub use self::upstream::Probe;
use self::{cpu::Cpu, peak::Peak, upstream::Upstream};
use crate::Micros;

/// The load of one node.
///
/// Measurements are averaged, and the level is the highest of the last few seconds. So it rises promptly, and a load
/// that hovers around a threshold changes a limit once.
pub struct LoadMeter {
    level: AtomicU32,
    times_upstream: AtomicBool,
    upstream: Arc<Mutex<Upstream>>,
    state: Mutex<State>,
}

struct State {
    spec: LoadSpec,
    /// `None` in a simulation.
    cpu: Option<Cpu>,
    #[cfg(feature = "ecs")]
    ecs: Option<ecs::TaskMetadata>,
    measured: f64,
    reported: Option<f64>,
    pinned: Option<f64>,
    peak: Peak,
    ticked: Option<Micros>,
}

impl State {
    fn uses_cpu(&self) -> bool {
        self.spec.cpu && !(self.spec.is_implied && self.reported.is_some())
    }
}

impl LoadMeter {
    /// A meter at 0 that follows the CPU until the application reports a load.
    pub fn new() -> Self {
        Self::with_cpu(Some(Cpu::new("/".into())))
    }

    /// A meter that never looks at this machine's CPU.
    pub(crate) fn simulated() -> Self {
        Self::with_cpu(None)
    }

    fn with_cpu(cpu: Option<Cpu>) -> Self {
        let (spec, peak) = (LoadSpec::default(), Peak::default());
        Self {
            level: AtomicU32::new(0),
            times_upstream: AtomicBool::new(false),
            upstream: Arc::default(),
            state: Mutex::new(State {
                spec,
                #[cfg(feature = "ecs")]
                ecs: cpu.as_ref().and_then(|_| ecs::TaskMetadata::from_environment()),
                cpu,
                measured: 0.0,
                reported: None,
                pinned: None,
                peak,
                ticked: None,
            }),
        }
    }

    /// Takes the policy's `load_source`. Unless that has changed, nothing is forgotten.
    pub(crate) fn configure(&self, spec: Option<&LoadSpec>) {
        let (spec, mut state) = (spec.cloned().unwrap_or_default(), self.state.lock());
        if state.spec != spec {
            self.times_upstream.store(spec.upstream, Relaxed);
            self.upstream.lock().restart(&spec);
            state.reported = state.reported.filter(|_| spec.reported);
            (state.spec, state.measured, state.peak) = (spec, 0.0, Peak::default());
            self.publish(&mut state);
        }
    }

    /// The load in millionths, from 0 to [`FULL_LOAD`].
    #[inline]
    pub fn level(&self) -> u32 {
        self.level.load(Relaxed)
    }

    /// What the level follows now: `cpu`, `upstream` or `reported`. Of several, the highest counts.
    pub fn sources(&self) -> Vec<&'static str> {
        let state = self.state.lock();
        let is_reported = state.spec.reported && (!state.spec.is_implied || state.reported.is_some());
        let sources = [("cpu", state.uses_cpu()), ("upstream", state.spec.upstream), ("reported", is_reported)];
        sources.into_iter().filter_map(|(name, is_used)| is_used.then_some(name)).collect()
    }

    /// Takes a measurement. The limiter calls it four times a second.
    pub fn tick(&self, now: Micros) {
        let state = &mut *self.state.lock();
        let elapsed = state.ticked.replace(now).map_or(0, |before| now.saturating_sub(before));
        let kept = state.spec.kept_after(elapsed);
        let uses_cpu = state.uses_cpu();
        #[cfg(feature = "ecs")]
        let task = state.ecs.as_mut().filter(|_| uses_cpu).and_then(|ecs| ecs.limit(now));
        #[cfg(not(feature = "ecs"))]
        let task = None;
        let cpu = state.cpu.as_mut().filter(|_| uses_cpu).map_or(0.0, |cpu| cpu.average(now, kept, task));
        let upstream = if state.spec.upstream { self.upstream.lock().average(now, kept) } else { 0.0 };
        state.measured = cpu.max(upstream);
        self.publish(state);
    }

    /// Gives the application's own measure, from 0 to 1, which stands until the next. A rise applies at once.
    ///
    /// Returns false if it was ignored: it is not a number, or `load_source` leaves out `reported`.
    pub fn report(&self, load: f64) -> bool {
        let mut state = self.state.lock();
        if load.is_nan() || !state.spec.reported {
            return false;
        }
        if state.spec.is_implied && state.reported.is_none() {
            (state.measured, state.peak) = (0.0, Peak::default());
        }
        state.reported = Some(load);
        self.publish(&mut state);
        true
    }

    /// Fixes the load, whatever is measured or reported, until [`unpin`](Self::unpin). For tests and replays.
    pub fn pin(&self, load: f64) {
        let mut state = self.state.lock();
        state.pinned = Some(load);
        self.publish(&mut state);
    }

    /// Follows the policy's source again.
    pub fn unpin(&self) {
        let mut state = self.state.lock();
        state.pinned = None;
        self.publish(&mut state);
    }

    /// Whether `load_source` asks for the upstream's latency and errors.
    #[inline]
    pub fn times_upstream(&self) -> bool {
        self.times_upstream.load(Relaxed)
    }

    /// Starts to time one request to the upstream. The tower layer does this by itself.
    pub fn probe(&self, clock: &crate::Clock) -> Probe {
        Probe::start(self.upstream.clone(), clock.clone())
    }

    fn publish(&self, state: &mut State) {
        let millionths = |load: f64| (load.clamp(0.0, 1.0) * f64::from(FULL_LOAD)).round() as u32;
        let present = millionths(state.measured.max(state.reported.unwrap_or(0.0)));
        let peak = state.peak.update(present, state.ticked, state.spec.smoothing);
        self.level.store(state.pinned.map_or(peak, millionths), Relaxed);
    }
}

impl Default for LoadMeter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LoadMeter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LoadMeter").field("level", &self.level()).finish_non_exhaustive()
    }
}
