//! The native part of the Java package: the methods of `io.weirgate.internal.Native`, which describes them.
#![allow(unsafe_code, reason = "Java passes engines and holds by address")]
#![allow(clippy::too_many_arguments, reason = "reading a Java object's fields costs more than passing arguments")]

mod answer;
mod classes;
mod convert;
mod handle;
mod open;
mod raw_decision;
mod texts;

use std::collections::BTreeSet;
use std::time::Duration;

use jni::errors::{Error, Result};
use jni::objects::{JByteArray, JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, bind_java_type};
use weirgate_host::{
    Completion, Engine, Hold, PREFLIGHT_HEADERS, RefusedRequest, RequestHead, Step, Value, Waiter, call_group,
    catch_panic, decode_decision,
};

use crate::answer::value_or_handle;
use crate::classes::{Details, Needs, Refusal, Setup};
use crate::convert::{optional_text, or_throw};

bind_java_type! {
    Native => io.weirgate.internal.Native,
    type_map = {
        Details => io.weirgate.internal.DecisionDetails,
        Needs => io.weirgate.internal.Needs,
        Refusal => io.weirgate.internal.RawRefusal,
        Setup => io.weirgate.internal.Setup,
    },
    native_methods {
        static extern fn open(options: JString, setup: Setup, test_run: jboolean) -> jlong,
        static extern fn start(engine: jlong),
        static extern fn retire(engine: jlong),
        static extern fn close(engine: jlong),
        static extern fn enabled(engine: jlong) -> jboolean,
        static extern fn needs(engine: jlong) -> Needs,
        static extern fn refuse_open_proxy(engine: jlong, setting: JString),
        static extern fn metrics(engine: jlong) -> JString,
        static extern fn admit(
            engine: jlong, version: jint, request: jbyte[], header_texts: jint, earlier: jbyte[], provisional: jboolean,
        ) -> JObject,
        static extern fn check(engine: jlong, texts: jbyte[], charge: jboolean) -> JObject,
        static extern fn refusal(engine: jlong, encoded: jbyte[], accept: JString, origin: JString) -> Refusal,
        static extern fn settle(engine: jlong, ticket: JString, settlement: JString) -> JObject,
        static extern fn renew(engine: jlong, ticket: JString) -> JObject,
        static extern fn start_wait(engine: jlong, texts: jbyte[], timeout_millis: jlong) -> jlong,
        static extern fn step(waiter: jlong) -> JObject,
        static extern fn end_wait(waiter: jlong),
        static extern fn pause(engine: jlong, texts: jbyte[], millis: jlong) -> JObject,
        static extern fn call(engines: jlong[], action: JString, texts: jbyte[], options: JString) -> JObject,
        static extern fn wait_for(pending: jlong) -> JObject,
        static extern fn send_when_answered(pending: jlong, number: jlong),
        static extern fn next_answer(number: jlong[]) -> JObject,
        static extern fn details(encoded: jbyte[]) -> Details,
        static extern fn finish(hold: jlong, status: jint, request_bytes: jlong, response_bytes: jlong, may_clear: jboolean),
        static extern fn cancel(hold: jlong),
        static extern fn leave_all(),
        static extern fn forget_memory(),
        static extern fn advance_clock(millis: jlong),
    },
}

/// The engine that a native method was called with.
fn engine_at<'call>(engine: jlong) -> &'call Engine {
    // SAFETY: `Engine.java` passes only its own handle, and stays reachable until the call returns.
    unsafe { handle::borrow(engine) }
}

fn attributes(texts: &[u8]) -> impl Iterator<Item = (&str, Value<'_>)> {
    texts::pairs(texts::split(texts)).map(|(name, value)| (name, value.into()))
}

impl NativeNativeInterface for NativeAPI {
    type Error = Error;

    fn open<'j>(
        env: &mut Env<'j>,
        class: JClass<'j>,
        options: JString<'j>,
        setup: Setup<'j>,
        test_run: jboolean,
    ) -> Result<jlong> {
        classes::load(env, &class)?;
        open::open(env, &options, &setup, test_run).map(handle::give)
    }

    fn start<'j>(env: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<()> {
        or_throw(env, engine_at(engine).start())
    }

    fn retire<'j>(_: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<()> {
        engine_at(engine).retire();
        Ok(())
    }

    fn close<'j>(_: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<()> {
        // SAFETY: the cleaner of `Engine.java` calls this once, when no other call can reach the engine.
        drop(unsafe { handle::take::<Engine>(engine) });
        Ok(())
    }

    fn enabled<'j>(_: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<jboolean> {
        Ok(engine_at(engine).enabled())
    }

    fn needs<'j>(env: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<Needs<'j>> {
        let needs = or_throw(env, catch_panic(|| Ok(engine_at(engine).needs())))?;
        let for_options: BTreeSet<&str> = needs.headers.iter().map(String::as_str).chain(PREFLIGHT_HEADERS).collect();
        let for_options = convert::strings(env, &Vec::from_iter(for_options))?;
        let (version, headers) = (needs.version.cast_signed(), convert::strings(env, &needs.headers)?);
        Needs::new(env, version, headers, for_options, needs.method, needs.target, needs.user, needs.own_proxies)
    }

    fn refuse_open_proxy<'j>(env: &mut Env<'j>, _: JClass<'j>, engine: jlong, setting: JString<'j>) -> Result<()> {
        let setting = setting.try_to_string(env)?;
        or_throw(env, engine_at(engine).refuse_open_proxy(&setting))
    }

    fn metrics<'j>(env: &mut Env<'j>, _: JClass<'j>, engine: jlong) -> Result<JString<'j>> {
        let metrics = or_throw(env, engine_at(engine).metrics())?;
        JString::new(env, metrics)
    }

    fn admit<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        version: jint,
        request: JByteArray<'j>,
        header_texts: jint,
        earlier: JByteArray<'j>,
        provisional: jboolean,
    ) -> Result<JObject<'j>> {
        let engine = engine_at(engine);
        if version.cast_unsigned() != engine.needs().version {
            return Ok(JObject::null());
        }
        let request = env.convert_byte_array(&request)?;
        let mut texts = texts::split(&request);
        let [method, target, mount, peer] = std::array::from_fn(|_| texts.next().unwrap_or_default());
        let headers: Vec<_> = texts::pairs(texts.by_ref().take(header_texts as usize)).collect();
        let head = RequestHead { method, target, mount, peer, headers: &headers, ..RequestHead::default() };
        let attributes = texts::pairs(texts).map(|(name, value)| (name, value.into()));
        let earlier = (!earlier.is_null()).then(|| env.convert_byte_array(&earlier)).transpose()?;
        let earlier = or_throw(env, earlier.as_deref().map(decode_decision).transpose())?;
        let result = match provisional {
            true => engine.admit_provisional(&head, attributes),
            false => engine.admit(&head, attributes, earlier.as_ref()),
        };
        value_or_handle(env, result, raw_decision::http)
    }

    fn check<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        texts: JByteArray<'j>,
        charge: jboolean,
    ) -> Result<JObject<'j>> {
        let (engine, texts) = (engine_at(engine), env.convert_byte_array(&texts)?);
        let result = if charge { engine.check(attributes(&texts)) } else { engine.peek(attributes(&texts)) };
        value_or_handle(env, result, raw_decision::plain)
    }

    fn refusal<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        encoded: JByteArray<'j>,
        accept: JString<'j>,
        origin: JString<'j>,
    ) -> Result<Refusal<'j>> {
        let (accept, origin) = (optional_text(env, &accept)?, optional_text(env, &origin)?);
        let request = RefusedRequest { accept: accept.as_deref(), origin: origin.as_deref() };
        let merged = decode_decision(&env.convert_byte_array(&encoded)?);
        let response = or_throw(env, merged.and_then(|merged| engine_at(engine).refusal(&merged.decision, request)))?;
        let headers: Vec<&str> = response.headers.iter().flat_map(|(name, value)| [*name, value]).collect();
        let (headers, body) = (convert::strings(env, &headers)?, env.byte_array_from_slice(response.body.as_bytes())?);
        Refusal::new(env, response.status.into(), headers, body)
    }

    fn settle<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        ticket: JString<'j>,
        settlement: JString<'j>,
    ) -> Result<JObject<'j>> {
        let result = engine_at(engine).settle(&ticket.try_to_string(env)?, &settlement.try_to_string(env)?);
        value_or_handle(env, result, convert::boolean)
    }

    fn renew<'j>(env: &mut Env<'j>, _: JClass<'j>, engine: jlong, ticket: JString<'j>) -> Result<JObject<'j>> {
        let result = engine_at(engine).renew(&ticket.try_to_string(env)?);
        value_or_handle(env, result, convert::boolean)
    }

    fn start_wait<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        texts: JByteArray<'j>,
        timeout_millis: jlong,
    ) -> Result<jlong> {
        let (texts, timeout) = (env.convert_byte_array(&texts)?, timeout_millis.try_into().ok());
        or_throw(env, engine_at(engine).waiter(attributes(&texts), timeout.map(Duration::from_millis)))
            .map(handle::give)
    }

    fn step<'j>(env: &mut Env<'j>, _: JClass<'j>, waiter: jlong) -> Result<JObject<'j>> {
        // SAFETY: `Waiter.java` passes its own handle, and ends the wait only after its last step.
        let waiter = unsafe { handle::borrow::<Waiter>(waiter) };
        value_or_handle(env, waiter.step(), |env, step| match step {
            Step::Done(decision) => raw_decision::plain(env, decision),
            Step::Sleep(length) => convert::double(env, length.as_micros() as f64),
        })
    }

    fn end_wait<'j>(_: &mut Env<'j>, _: JClass<'j>, waiter: jlong) -> Result<()> {
        // SAFETY: `Waiter.java` calls this once.
        drop(unsafe { handle::take::<Waiter>(waiter) });
        Ok(())
    }

    fn pause<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        texts: JByteArray<'j>,
        millis: jlong,
    ) -> Result<JObject<'j>> {
        let (texts, length) = (env.convert_byte_array(&texts)?, Duration::from_millis(millis.cast_unsigned()));
        value_or_handle(env, engine_at(engine).pause(attributes(&texts), length), |_, ()| Ok(JObject::null()))
    }

    fn call<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engines: JLongArray<'j>,
        action: JString<'j>,
        texts: JByteArray<'j>,
        options: JString<'j>,
    ) -> Result<JObject<'j>> {
        let mut handles = vec![0; engines.len(env)?];
        engines.get_region(env, 0, &mut handles)?;
        let engines: Vec<_> = handles.into_iter().map(engine_at).collect();
        let (action, options) = (action.try_to_string(env)?, options.try_to_string(env)?);
        let result = call_group(&engines, &action, attributes(&env.convert_byte_array(&texts)?), &options);
        value_or_handle(env, result, convert::json)
    }

    fn wait_for<'j>(env: &mut Env<'j>, _: JClass<'j>, pending: jlong) -> Result<JObject<'j>> {
        // SAFETY: `Answer.java` passes each handle that it gets in place of a result once, to this method or the next.
        answer::wait(env, unsafe { handle::take(pending) })
    }

    fn send_when_answered<'j>(_: &mut Env<'j>, _: JClass<'j>, pending: jlong, number: jlong) -> Result<()> {
        // SAFETY: as in `wait_for`.
        answer::send_when_answered(unsafe { handle::take(pending) }, number);
        Ok(())
    }

    fn next_answer<'j>(env: &mut Env<'j>, _: JClass<'j>, number: JLongArray<'j>) -> Result<JObject<'j>> {
        answer::next(env, &number)
    }

    fn details<'j>(env: &mut Env<'j>, _: JClass<'j>, encoded: JByteArray<'j>) -> Result<Details<'j>> {
        let encoded = env.convert_byte_array(&encoded)?;
        let decision = or_throw(env, decode_decision(&encoded))?.decision;
        let ticket = convert::string_or_null(env, decision.ticket.as_deref().unwrap_or_default())?;
        let denied_by = convert::strings(env, &decision.denied_by)?;
        let details = Details::new(env, decision.retry_after_ms.map_or(-1, u64::cast_signed), ticket, denied_by)?;
        let binding = decision.binding();
        for status in &decision.limits {
            let (name, rule) = (JString::new(env, status.name)?, JString::new(env, status.rule)?);
            let [limit, remaining, reset_ms] = [status.limit, status.remaining, status.reset_ms].map(u64::cast_signed);
            let binds = binding.is_some_and(|binding| std::ptr::eq(binding, status));
            details.add_limit(env, name, rule, limit, remaining, reset_ms, status.shadow, binds)?;
        }
        Ok(details)
    }

    fn finish<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        hold: jlong,
        status: jint,
        request_bytes: jlong,
        response_bytes: jlong,
        may_clear: jboolean,
    ) -> Result<()> {
        // SAFETY: `Hold.java` gives up its handle atomically, so it calls this once.
        let hold = unsafe { handle::take::<Hold>(hold) };
        // A negative number is unknown.
        let [request_bytes, response_bytes] = [request_bytes, response_bytes].map(|bytes| bytes.try_into().ok());
        let completion = Completion { status: status.try_into().ok(), success: None, request_bytes, response_bytes };
        or_throw(env, if may_clear { hold.finish(completion) } else { hold.finish_without_clearing(completion) })
    }

    fn cancel<'j>(env: &mut Env<'j>, _: JClass<'j>, hold: jlong) -> Result<()> {
        // SAFETY: as in `finish`.
        let hold = unsafe { handle::take::<Hold>(hold) };
        or_throw(env, hold.cancel())
    }

    fn leave_all<'j>(_: &mut Env<'j>, _: JClass<'j>) -> Result<()> {
        weirgate_host::leave_all();
        Ok(())
    }

    fn forget_memory<'j>(_: &mut Env<'j>, _: JClass<'j>) -> Result<()> {
        weirgate_host::forget_memory();
        Ok(())
    }

    fn advance_clock<'j>(env: &mut Env<'j>, _: JClass<'j>, millis: jlong) -> Result<()> {
        or_throw(env, weirgate_host::advance_clock(Duration::from_millis(millis.cast_unsigned())))
    }
}
