//! Turns Java's values into the engine's, and back.

use jni::errors::{Error, Result};
use jni::objects::{JObject, JObjectArray, JString};
use jni::strings::JNIString;
use jni::{Env, jni_str};
use weirgate_host::MaybeReady;

use crate::classes::{Boolean, Long};
use crate::handle;

pub type Strings<'local> = JObjectArray<'local, JString<'local>>;

/// Blocks until a remote store has answered. Java chooses the thread for that.
pub type Wait = Box<dyn for<'local> FnOnce(&mut Env<'local>) -> Result<JObject<'local>> + Send>;

pub fn optional_text(env: &Env<'_>, text: &JString<'_>) -> Result<Option<String>> {
    (!text.is_null()).then(|| text.try_to_string(env)).transpose()
}

pub fn optional_texts(env: &mut Env<'_>, array: &Strings<'_>) -> Result<Vec<Option<String>>> {
    let length = array.len(env)?;
    let read = |index| array.get_element(env, index).and_then(|text| optional_text(env, &text));
    (0..length).map(read).collect()
}

pub fn string_or_null<'local>(env: &mut Env<'local>, text: &str) -> Result<JString<'local>> {
    if text.is_empty() { Ok(JString::null()) } else { JString::new(env, text) }
}

pub fn strings<'local>(env: &mut Env<'local>, texts: &[impl AsRef<str>]) -> Result<Strings<'local>> {
    let array = Strings::new(env, texts.len(), JString::null())?;
    for (index, text) in texts.iter().enumerate() {
        let text = JString::new(env, text)?;
        array.set_element(env, index, text)?;
    }
    Ok(array)
}

/// Throws an engine's error as the exception that suits it.
pub fn or_throw<T>(env: &mut Env<'_>, result: std::result::Result<T, weirgate_host::Error>) -> Result<T> {
    use weirgate_host::Error::{Input, Option, Panic, Store};
    result.map_err(|error| {
        let class = match error {
            Option(_) | Input(_) => jni_str!("java/lang/IllegalArgumentException"),
            Store(_) | Panic(_) => jni_str!("io/weirgate/WeirgateException"),
        };
        env.throw_new(class, JNIString::new(error.to_string())).err().unwrap_or(Error::JavaException)
    })
}

/// The converted result if it is ready, and otherwise the handle of a [`Wait`], as a `Long`.
pub fn value_or_handle<'local, T: Send + 'static>(
    env: &mut Env<'local>,
    result: MaybeReady<T>,
    convert: for<'any> fn(&mut Env<'any>, T) -> Result<JObject<'any>>,
) -> Result<JObject<'local>> {
    match result {
        MaybeReady::Ready(result) => or_throw(env, result).and_then(|value| convert(env, value)),
        MaybeReady::Pending(pending) => {
            let wait: Wait = Box::new(move |env| or_throw(env, pending.wait()).and_then(|value| convert(env, value)));
            Ok(Long::value_of(env, handle::give(wait))?.into())
        }
    }
}

pub fn boolean<'local>(env: &mut Env<'local>, value: bool) -> Result<JObject<'local>> {
    Ok(Boolean::value_of(env, value)?.into())
}
