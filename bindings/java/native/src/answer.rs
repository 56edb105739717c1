//! Writes answers. The first byte says what follows, as `Native.java` reads it.

use weirgate_host::{Answer, Decision, Error, Hold, Needs, Outcome};

use crate::handle;
use crate::wire::Writer;

pub const DONE: u8 = 0;
/// A reload changed what the policy reads, and nothing was charged.
pub const STALE: u8 = 1;
/// The handle of a [`Wait`] follows.
const LATER: u8 = 2;
const BAD_ARGUMENT: u8 = 3;
const FAILED: u8 = 4;

/// Blocks until a remote store has answered. Java chooses the thread for that.
pub type Wait = Box<dyn FnOnce(&mut Writer) -> Result<(), Error> + Send>;

#[inline]
pub fn soon<T: Send + 'static>(
    writer: &mut Writer,
    answer: Answer<T>,
    write: impl FnOnce(&mut Writer, T) + Send + 'static,
) -> Result<(), Error> {
    match answer {
        Answer::Ready(result) => write(writer.byte(DONE), result?),
        Answer::Later(pending) => {
            let wait: Wait = Box::new(|writer| pending.wait().map(|value| write(writer.byte(DONE), value)));
            writer.byte(LATER).number(handle::give(wait));
        }
    }
    Ok(())
}

pub fn failure(error: &Error) -> Writer {
    let kind = match error {
        Error::Option(_) | Error::Input(_) => BAD_ARGUMENT,
        Error::Store(_) | Error::Panic(_) => FAILED,
    };
    let mut writer = Writer::with_capacity(0);
    writer.byte(kind).text(&error.to_string());
    writer
}

pub fn flag(writer: &mut Writer, flag: bool) {
    writer.flag(flag);
}

pub fn needs(writer: &mut Writer, needs: &Needs) {
    writer.number(needs.version.into()).list(&needs.headers, |writer, name| writer.text(name));
    writer.flag(needs.method).flag(needs.target).flag(needs.user).flag(needs.own_proxies);
}

#[inline]
pub fn outcome(writer: &mut Writer, mut outcome: Outcome) {
    let hold = outcome.hold.take();
    writer.flag(hold.as_ref().is_some_and(Hold::counts_bytes)).number(hold.map_or(0, handle::give));
    outcome.each_header(|name, value| {
        writer.flag(true).text(name).text(value);
    });
    decision(writer.flag(false).text(outcome.body()), &outcome.decision);
}

#[inline]
pub fn decision(writer: &mut Writer, decision: &Decision) {
    writer.number(decision.status().into()).flag(decision.degraded).number(decision.delay_ms);
    writer.optional_number(decision.retry_after_ms).list(&decision.ticket, |writer, ticket| writer.text(ticket));
    writer.list(&decision.denied_by, |writer, rule| writer.text(rule));
    let binding = decision.binding();
    writer.list(&decision.limits, |writer, limit| {
        writer.text(limit.name).text(limit.rule).number(limit.limit).number(limit.remaining).number(limit.reset_ms);
        writer.flag(limit.shadow).flag(binding.is_some_and(|binding| std::ptr::eq(binding, limit)))
    });
}
