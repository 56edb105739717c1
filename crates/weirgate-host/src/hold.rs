//! What an admitted request must report when it ends.

use weirgate::fork::ProcessOwned;
use weirgate::{Direction, Settlement};

use crate::error::{Error, catch_panic};

/// How a request ended, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Completion {
    /// 500 if the handler threw. With neither this nor `success`, the request stays counted.
    pub status: Option<u16>,
    /// The application's own verdict, which wins over the status.
    pub success: Option<bool>,
    /// The size of the request's body. It is needed only if [`Hold::counts_bytes`].
    pub request_bytes: Option<u64>,
    /// The same for the response.
    pub response_bytes: Option<u64>,
}

/// A request's slots, and its charges that depend on how it ends. The slots are renewed until it is finished or
/// dropped. Neither ever waits.
pub struct Hold(ProcessOwned<weirgate::Hold>);

impl Hold {
    pub(crate) fn new(hold: weirgate::Hold) -> Self {
        Self(ProcessOwned::new(hold))
    }

    /// Whether a rule is charged the size of a body.
    pub fn counts_bytes(&self) -> bool {
        [Direction::Upload, Direction::Download].into_iter().any(|body| self.0.paces(body))
    }

    /// Frees the slots and reports the outcome. An estimated cost stays open, for
    /// [`Engine::settle`](crate::Engine::settle).
    pub fn finish(self, completion: Completion) -> Result<(), Error> {
        self.end(|hold| hold.report(&completion.settlement()))
    }

    /// As [`finish`](Self::finish), for a page or redirect that signed no one in. A login form answers an empty password
    /// in that way, which must not trigger `clear_on_success`.
    pub fn finish_without_clearing(self, completion: Completion) -> Result<(), Error> {
        self.end(|hold| hold.report(&completion.settlement().without_clearing()))
    }

    /// Frees the slots, and gives back the charges of [`Engine::admit_provisional`](crate::Engine::admit_provisional).
    pub fn cancel(self) -> Result<(), Error> {
        self.end(weirgate::Hold::cancel)
    }

    /// A forked child leaves its parent's requests to the parent.
    fn end(self, report: impl FnOnce(&weirgate::Hold)) -> Result<(), Error> {
        catch_panic(move || {
            if !self.0.is_inherited() {
                report(&self.0);
            }
            Ok(())
        })
    }
}

impl Completion {
    fn settlement(self) -> Settlement {
        let mut settlement = Settlement::new();
        if let Some(status) = self.status {
            settlement = settlement.status(status);
        }
        if let Some(success) = self.success {
            settlement = settlement.success(success);
        }
        let sizes = [(Direction::Upload, self.request_bytes), (Direction::Download, self.response_bytes)];
        let known = sizes.into_iter().filter_map(|(body, bytes)| Some((body.attribute(), bytes?)));
        known.fold(settlement, |settlement, (name, bytes)| settlement.cost(name, bytes))
    }
}
