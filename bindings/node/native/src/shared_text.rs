//! Sends the text that every response repeats as a number. Node then reuses one string, where it would otherwise copy
//! and hash a new one for each header.

use std::cell::RefCell;

use serde::ser::{Serialize, SerializeSeq, Serializer};
use weirgate_host::MergedDecision;

/// A policy's limits can change with each client, so past this many, text is sent as it is.
const MAX_TEXTS: usize = 64;

thread_local! {
    /// Decisions are written on the thread that reads them.
    static TEXTS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn text(number: usize) -> Option<String> {
    TEXTS.with_borrow(|texts| texts.get(number).cloned())
}

fn number(text: &str) -> Option<usize> {
    TEXTS.with_borrow_mut(|texts| {
        texts.iter().position(|known| known == text).or_else(|| {
            (texts.len() < MAX_TEXTS).then(|| {
                texts.push(text.to_owned());
                texts.len() - 1
            })
        })
    })
}

/// Serializes as a flat list: name, value, name, value. Each is text, or the number of one.
pub struct Headers<'a>(pub &'a MergedDecision);

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut result) = (serializer.serialize_seq(None)?, Ok(()));
        let mut add = |text: &str, repeats: bool| match repeats.then(|| number(text)).flatten() {
            Some(number) => list.serialize_element(&number),
            None => list.serialize_element(text),
        };
        self.0.each_header(|name, value| {
            if result.is_ok() {
                let repeats = ["Access-Control-Expose-Headers", "RateLimit-Policy"].contains(&name);
                result = add(name, true).and_then(|()| add(value, repeats));
            }
        });
        result.and_then(|()| list.end())
    }
}
