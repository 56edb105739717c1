//! Reads a message and does what it asks. The first byte is one of the operations in `Native.java`.
#![allow(unsafe_code, reason = "messages carry handles")]

use weirgate_host::{Ending, Error, Gate, Hold, Incoming, Setup, Spelling, Value};

use crate::answer::{self, DONE, STALE, Wait};
use crate::handle;
use crate::wire::{Reader, Writer};

const OPEN: u8 = 0;
const CLOSE: u8 = 1;
const WAIT: u8 = 2;
const FINISH: u8 = 3;
const STACK_HEADERS: u8 = 4;
const FORGET_MEMORY: u8 = 5;
const ADMIT: u8 = 6;
const CHECK: u8 = 7;
const PEEK: u8 = 8;
const SETTLE: u8 = 9;
const RENEW: u8 = 10;
const NEEDS: u8 = 11;
const REFUSE_OPEN_PROXY: u8 = 12;
const METRICS: u8 = 13;

#[inline]
pub fn perform(reader: &mut Reader<'_>, writer: &mut Writer) -> Result<(), Error> {
    match reader.byte() {
        OPEN => open(reader, writer.byte(DONE))?,
        CLOSE => {
            // SAFETY: the cleaner of `Gate.java` sends this once, when no call can reach the gate.
            drop(unsafe { handle::take::<Gate>(reader.number()) });
            writer.byte(DONE);
        }
        WAIT => {
            // SAFETY: `Native.java` sends this once for each answer that was to come later.
            let wait = unsafe { handle::take::<Wait>(reader.number()) };
            wait(writer)?;
        }
        FINISH => {
            finish(reader)?;
            writer.byte(DONE);
        }
        STACK_HEADERS => stack_headers(reader, writer.byte(DONE)),
        FORGET_MEMORY => {
            weirgate_host::forget_memory();
            writer.byte(DONE);
        }
        // SAFETY: `Gate.java` stays reachable until the call returns.
        operation => ask(unsafe { handle::borrow(reader.number()) }, operation, reader, writer)?,
    }
    Ok(())
}

#[inline]
fn ask(gate: &Gate, operation: u8, reader: &mut Reader<'_>, writer: &mut Writer) -> Result<(), Error> {
    let decision = |writer: &mut Writer, decision| answer::decision(writer, &decision);
    match operation {
        ADMIT => admit(gate, reader, writer)?,
        CHECK => answer::soon(writer, gate.check(attributes(reader)), decision)?,
        PEEK => answer::soon(writer, gate.peek(attributes(reader)), decision)?,
        SETTLE => answer::soon(writer, gate.settle(reader.text(), reader.text()), answer::flag)?,
        RENEW => answer::soon(writer, gate.renew(reader.text()), answer::flag)?,
        NEEDS => answer::needs(writer.byte(DONE), &gate.needs()),
        REFUSE_OPEN_PROXY => {
            gate.refuse_open_proxy(reader.text())?;
            writer.byte(DONE);
        }
        METRICS => {
            writer.byte(DONE).text(&gate.metrics()?);
        }
        _ => unreachable!("there is no operation {operation}"),
    }
    Ok(())
}

fn open(reader: &mut Reader<'_>, writer: &mut Writer) -> Result<(), Error> {
    let options = reader.text();
    let setup = Setup {
        custom_attributes: reader.flag(),
        spelling: if reader.flag() { Spelling::Kebab } else { Spelling::Camel },
        policy_text: reader.optional_text(),
        defaults: reader.optional_text(),
        ..Setup::default()
    };
    let gate = Gate::new(options, &setup)?;
    writer.flag(gate.enabled()).number(handle::give(gate));
    Ok(())
}

#[inline]
fn admit(gate: &Gate, reader: &mut Reader<'_>, writer: &mut Writer) -> Result<(), Error> {
    if reader.number() != u64::from(gate.needs().version) {
        writer.byte(STALE);
        return Ok(());
    }
    let (method, target, peer) = (reader.text(), reader.text(), reader.text());
    let headers: Vec<_> = reader.pairs().collect();
    let incoming = Incoming { method, target, peer, client: None, headers: &headers };
    answer::soon(writer, gate.admit(&incoming, attributes(reader)), answer::outcome)
}

#[inline]
fn attributes<'a>(reader: &'a mut Reader<'_>) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    reader.pairs().map(|(name, value)| (name, value.into()))
}

fn finish(reader: &mut Reader<'_>) -> Result<(), Error> {
    // SAFETY: `Hold.java` gives up its handle atomically, so it sends this once.
    let hold = unsafe { handle::take::<Hold>(reader.number()) };
    hold.finish(Ending {
        status: reader.optional_number().and_then(|status| status.try_into().ok()),
        success: None,
        request_bytes: reader.optional_number(),
        response_bytes: reader.optional_number(),
    })
}

fn stack_headers(reader: &mut Reader<'_>, writer: &mut Writer) {
    let mut headers = || reader.pairs().map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>();
    let stacked = weirgate_host::stack_headers(&headers(), &headers());
    writer.list(&stacked, |writer, (name, value)| writer.text(name).text(value));
}
