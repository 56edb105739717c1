//! Rust values that Java owns, by address.
#![allow(unsafe_code, reason = "JNI has no other way for Java to own a native value")]

use jni::sys::jlong;

pub fn give<T: Send>(value: T) -> jlong {
    Box::into_raw(Box::new(value)).expose_provenance() as jlong
}

/// # Safety
/// `handle` came from `give::<T>`, and is not taken while the reference lives.
#[inline]
pub unsafe fn borrow<'a, T: Sync>(handle: jlong) -> &'a T {
    // SAFETY: as the caller promises.
    unsafe { &*std::ptr::with_exposed_provenance(handle as usize) }
}

/// # Safety
/// `handle` came from `give::<T>`, is not borrowed, and is never used again.
pub unsafe fn take<T: Send>(handle: jlong) -> T {
    // SAFETY: as the caller promises.
    *unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut(handle as usize)) }
}
