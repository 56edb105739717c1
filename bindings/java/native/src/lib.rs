//! The native part of the Java package: the methods of `io.weirgate.internal.Native`, which describes them.
#![allow(unsafe_code, reason = "Java passes engines and holds by address")]
#![allow(clippy::too_many_arguments, reason = "reading a Java object's fields costs more than passing arguments")]

mod classes;
mod convert;
mod handle;

use jni::errors::{Error, Result};
use jni::objects::{JByteArray, JClass, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, bind_java_type};
use weirgate_host::{
    Completion, Engine, Hold, RequestHead, Setup, Spelling, catch_panic, decode_decision, pairs, values,
};

use crate::classes::{Details, Needs};
use crate::convert::{Strings, Wait, optional_text, or_throw, texts, value_or_handle};

bind_java_type! {
    Native => io.weirgate.internal.Native,
    type_map = { Details => io.weirgate.internal.DecisionDetails, Needs => io.weirgate.internal.Needs },
    native_methods {
        static extern fn open(
            options: JString, custom_attributes: jboolean, from_properties: jboolean,
            policy: JString, defaults: JString,
        ) -> jlong,
        static extern fn close(engine: jlong),
        static extern fn enabled(engine: jlong) -> jboolean,
        static extern fn needs(engine: jlong) -> Needs,
        static extern fn refuse_open_proxy(engine: jlong, setting: JString),
        static extern fn metrics(engine: jlong) -> JString,
        static extern fn admit(
            engine: jlong, version: jint, method: JString, target: JString, peer: JString,
            headers: JString[], attributes: JString[], earlier: jbyte[],
        ) -> JObject,
        static extern fn check(engine: jlong, attributes: JString[], charge: jboolean) -> JObject,
        static extern fn settle(engine: jlong, ticket: JString, settlement: JString) -> JObject,
        static extern fn renew(engine: jlong, ticket: JString) -> JObject,
        static extern fn wait_for(pending: jlong) -> JObject,
        static extern fn details(encoded: jbyte[]) -> Details,
        static extern fn finish(hold: jlong, status: jint, request_bytes: jlong, response_bytes: jlong),
        static extern fn forget_memory(),
    },
}

/// The engine that a native method was called with.
fn engine_at<'call>(engine: jlong) -> &'call Engine {
    // SAFETY: `Engine.java` passes only its own handle, and stays reachable until the call returns.
    unsafe { handle::borrow(engine) }
}

impl NativeNativeInterface for NativeAPI {
    type Error = Error;

    fn open<'j>(
        env: &mut Env<'j>,
        class: JClass<'j>,
        options: JString<'j>,
        custom_attributes: jboolean,
        from_properties: jboolean,
        policy: JString<'j>,
        defaults: JString<'j>,
    ) -> Result<jlong> {
        classes::load(env, &class)?;
        let (policy, defaults) = (optional_text(env, &policy)?, optional_text(env, &defaults)?);
        let setup = Setup {
            custom_attributes,
            spelling: if from_properties { Spelling::Kebab } else { Spelling::Camel },
            policy_text: policy.as_deref(),
            defaults: defaults.as_deref(),
            ..Setup::default()
        };
        let engine = Engine::new(&options.try_to_string(env)?, &setup);
        or_throw(env, engine).map(handle::give)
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
        let headers = convert::strings(env, &needs.headers)?;
        Needs::new(env, needs.version.cast_signed(), headers, needs.method, needs.target, needs.user, needs.own_proxies)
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
        method: JString<'j>,
        target: JString<'j>,
        peer: JString<'j>,
        headers: Strings<'j>,
        attributes: Strings<'j>,
        earlier: JByteArray<'j>,
    ) -> Result<JObject<'j>> {
        let engine = engine_at(engine);
        if version.cast_unsigned() != engine.needs().version {
            return Ok(JObject::null());
        }
        let text = |text| optional_text(env, text).map(Option::unwrap_or_default);
        let (method, target, peer) = (text(&method)?, text(&target)?, text(&peer)?);
        let (headers, attributes) = (texts(env, &headers)?, texts(env, &attributes)?);
        let headers: Vec<_> = pairs(&headers).collect();
        let head =
            RequestHead { method: &method, target: &target, peer: &peer, headers: &headers, ..RequestHead::default() };
        let earlier = (!earlier.is_null()).then(|| env.convert_byte_array(&earlier)).transpose()?;
        let earlier = or_throw(env, earlier.as_deref().map(decode_decision).transpose())?;
        let result = engine.admit(&head, values(&attributes), earlier.as_ref());
        value_or_handle(env, result, convert::http_decision)
    }

    fn check<'j>(
        env: &mut Env<'j>,
        _: JClass<'j>,
        engine: jlong,
        attributes: Strings<'j>,
        charge: jboolean,
    ) -> Result<JObject<'j>> {
        let (engine, flat) = (engine_at(engine), texts(env, &attributes)?);
        let attributes = values(&flat);
        value_or_handle(env, if charge { engine.check(attributes) } else { engine.peek(attributes) }, convert::decision)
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

    fn wait_for<'j>(env: &mut Env<'j>, _: JClass<'j>, pending: jlong) -> Result<JObject<'j>> {
        // SAFETY: `Native.java` calls this once for each handle that it gets in place of a result.
        let wait = unsafe { handle::take::<Wait>(pending) };
        wait(env)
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
    ) -> Result<()> {
        // SAFETY: `Hold.java` gives up its handle atomically, so it calls this once.
        let hold = unsafe { handle::take::<Hold>(hold) };
        // A negative number is unknown.
        let [request_bytes, response_bytes] = [request_bytes, response_bytes].map(|bytes| bytes.try_into().ok());
        let completion = Completion { status: status.try_into().ok(), success: None, request_bytes, response_bytes };
        or_throw(env, hold.finish(completion))
    }

    fn forget_memory<'j>(_: &mut Env<'j>, _: JClass<'j>) -> Result<()> {
        weirgate_host::forget_memory();
        Ok(())
    }
}
