//! The fields of a message, as `Message.java` has them: bytes, little-endian numbers, and UTF-8 after its length.

/// Panics on a malformed message, which only a fault in the Java side can make.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self.0.split_first_chunk().expect("the message has this field");
        self.0 = rest;
        *bytes
    }

    #[inline]
    pub fn byte(&mut self) -> u8 {
        self.take::<1>()[0]
    }

    #[inline]
    pub fn flag(&mut self) -> bool {
        self.byte() != 0
    }

    #[inline]
    pub fn number(&mut self) -> u64 {
        u64::from_le_bytes(self.take())
    }

    /// A negative number is absent.
    pub fn optional_number(&mut self) -> Option<u64> {
        self.number().cast_signed().try_into().ok()
    }

    #[inline]
    pub fn text(&mut self) -> &'a str {
        let length = u32::from_le_bytes(self.take());
        let text = self.0.split_off(..length as usize).expect("the message has this text");
        str::from_utf8(text).expect("Java sends UTF-8")
    }

    pub fn optional_text(&mut self) -> Option<&'a str> {
        self.flag().then(|| self.text())
    }

    /// A list has a true flag before each item, and a false one at its end.
    #[inline]
    pub fn pairs(&mut self) -> impl Iterator<Item = (&'a str, &'a str)> {
        std::iter::from_fn(|| self.flag().then(|| (self.text(), self.text())))
    }
}

pub struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.byte(flag.into())
    }

    #[inline]
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.extend_from_slice(&number.to_le_bytes());
        self
    }

    /// Java reads an absent number as -1.
    #[inline]
    pub fn optional_number(&mut self, number: Option<u64>) -> &mut Self {
        self.number(number.unwrap_or(u64::MAX))
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for item in items {
            write(self.flag(true), item);
        }
        self.flag(false)
    }
}
