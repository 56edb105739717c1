//! The native part of the Java package: one JNI method that takes a message and answers it.
//!
//! Reading a Java string or setting a field is a call into the JVM, so a request and its answer each cross as one array.
//! `io.weirgate.internal` holds the other side.

mod answer;
mod handle;
mod operation;
mod wire;

use std::sync::OnceLock;

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JByteArray, JClass};
use jni::refs::Global;
use jni::sys::jint;
use jni::{Env, EnvUnowned};
use weirgate_host::guarded;

use crate::wire::{Reader, Writer};

/// Answers the first `length` bytes of `message`: in the same array, or in a new one if that is too short.
#[allow(unsafe_code, reason = "the JVM finds a native method by its name")]
#[unsafe(no_mangle)]
extern "system" fn Java_io_weirgate_internal_Native_call<'call>(
    mut env: EnvUnowned<'call>,
    class: JClass<'call>,
    message: JByteArray<'call>,
    length: jint,
    capacity: jint,
) -> JByteArray<'call> {
    let outcome = env.with_env(|env| {
        stay_loaded(env, &class)?;
        let mut question = vec![0; length as usize];
        message.get_region(env, 0, &mut question)?;
        let question: Vec<u8> = question.into_iter().map(i8::cast_unsigned).collect();

        let mut writer = Writer::with_capacity(capacity as usize);
        if let Err(error) = guarded(|| operation::perform(&mut Reader::new(&question), &mut writer)) {
            writer = answer::failure(&error);
        }
        let answer: Vec<i8> = writer.into_bytes().into_iter().map(u8::cast_signed).collect();
        let array = if answer.len() <= capacity as usize { message } else { JByteArray::new(env, answer.len())? };
        array.set_region(env, 0, &answer)?;
        jni::errors::Result::Ok(array)
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// The JVM unloads a library with its class loader, which would take the code from under the engine's threads.
#[inline]
fn stay_loaded(env: &Env<'_>, class: &JClass<'_>) -> jni::errors::Result<()> {
    static CLASS: OnceLock<Global<JClass<'static>>> = OnceLock::new();
    if CLASS.get().is_none() {
        drop(CLASS.set(env.new_global_ref(class)?));
    }
    Ok(())
}
