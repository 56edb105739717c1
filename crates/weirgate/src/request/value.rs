use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::address::parse_address;

/// The value of an attribute. A number or address means the same as its text, and is kept as given to save formatting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// Any text.
    Text(Cow<'a, str>),
    /// A whole number that is not negative.
    Number(u64),
    /// An IP address.
    Address(IpAddr),
}

impl<'a> Value<'a> {
    /// The value as a whole number, if it is one or spells one.
    #[inline]
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
            Self::Address(_) => None,
        }
    }

    /// The value as an address, if it is one or spells one. An IPv4-mapped address becomes IPv4.
    #[inline]
    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Address(address) => Some(address.to_canonical()),
            Self::Text(text) => parse_address(text),
            Self::Number(_) => None,
        }
    }

    /// Lends the value's text, with no allocation for text or a number.
    #[inline]
    pub fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Text(text) => read(text),
            Self::Number(number) => read(itoa::Buffer::new().format(*number)),
            Self::Address(address) => read(&address.to_canonical().to_string()),
        }
    }

    /// The value's text.
    #[inline]
    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            other => Cow::Owned(other.with_text(str::to_owned)),
        }
    }

    /// Copies the text if it is borrowed.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Text(text) => Value::Text(Cow::Owned(text.into_owned())),
            Self::Number(number) => Value::Number(number),
            Self::Address(address) => Value::Address(address),
        }
    }

    /// The same value, borrowing from this one.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Number(number) => Value::Number(*number),
            Self::Address(address) => Value::Address(*address),
        }
    }
}

macro_rules! convert {
    ($($source:ty),+ => |$value:ident| $body:expr) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from($value: $source) -> Self {
                $body
            }
        }
    )+};
}

convert!(&'a str, &'a String, String => |text| Self::Text(text.into()));
convert!(Cow<'a, str> => |text| Self::Text(text));
convert!(IpAddr => |address| Self::Address(address));
convert!(Ipv4Addr, Ipv6Addr => |address| Self::Address(address.into()));
convert!(bool => |flag| Self::Text(Cow::Borrowed(if flag { "true" } else { "false" })));
convert!(u64 => |number| Self::Number(number));
convert!(u8, u16, u32 => |number| Self::Number(number.into()));
convert!(usize, u128, i8, i16, i32, i64, isize, i128 => |number| {
    u64::try_from(number).map_or_else(|_| Self::Text(number.to_string().into()), Self::Number)
});
