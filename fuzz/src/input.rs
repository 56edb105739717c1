//! Takes a target's choices from the front of its input.

use std::borrow::Cow;

/// Past its end, every number is 0 and every text is empty.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).unwrap_or_default()
    }

    /// A little-endian number of this many bytes.
    pub fn number(&mut self, bytes: usize) -> u64 {
        self.bytes(bytes).iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    pub fn byte(&mut self) -> u8 {
        self.number(1) as u8
    }

    pub fn choice<T: Copy>(&mut self, options: &[T]) -> T {
        options[usize::from(self.byte()) % options.len()]
    }

    pub fn until(&mut self, separator: u8) -> &'a [u8] {
        let taken = self.bytes(self.0.iter().position(|byte| *byte == separator).unwrap_or(usize::MAX));
        self.bytes(1);
        taken
    }

    pub fn line(&mut self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.until(b'\n'))
    }
}
