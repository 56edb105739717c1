//! Names of counters. Each is a 128-bit hash, so no client's text, and no credential, is ever part of a store's key.

use std::{
    fmt,
    hash::Hasher,
    net::{IpAddr, Ipv6Addr},
};

use foldhash::{SharedSeed, fast::FoldHasher};

use crate::address::client_network;

/// IPv6 clients are grouped by this prefix unless a policy says otherwise.
pub const DEFAULT_IPV6_PREFIX: u8 = 56;

/// One part of a key. Parts of different kinds never match: a user named `192.0.2.1` is not that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    /// Any text.
    Text(&'a str),
    /// An address in its IPv6 form, cut to its prefix.
    Address(u128),
    /// A whole number.
    Number(u128),
    /// An attribute that the request lacks.
    Missing,
}

impl<'a> Part<'a> {
    /// Text that spells a whole number is that number, so `"42"` and `42` name one counter.
    #[inline]
    pub fn from_text(text: &'a str) -> Self {
        match text.as_bytes() {
            [b'0'] | [b'1'..=b'9', ..] => {
                text.parse::<u64>().map_or(Self::Text(text), |number| Self::Number(number.into()))
            }
            _ => Self::Text(text),
        }
    }

    /// An address; or for IPv6, the network of `ipv6_prefix` bits that it is in.
    #[inline]
    pub fn address(address: IpAddr, ipv6_prefix: u8) -> Self {
        Self::Address(client_network(address, ipv6_prefix).to_bits())
    }

    /// Feeds a hasher the part's kind and length, and then its bytes.
    #[inline(always)] // A call would copy large values, and slow every decision.
    fn feed(&self, mut write: impl FnMut(u64, &[u8])) {
        match self {
            Self::Text(text) => write((text.len() as u64) << 2, text.as_bytes()),
            Self::Address(bits) => write(1, &bits.to_be_bytes()),
            Self::Number(number) => write(2, &number.to_be_bytes()),
            Self::Missing => write(3, &[]),
        }
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(text) => f.write_str(text),
            Self::Address(bits) => match Ipv6Addr::from_bits(bits).to_canonical() {
                // A replay writes one for each line, and the standard formatter takes longer than the decision.
                IpAddr::V4(address) => {
                    ["", ".", ".", "."].into_iter().zip(address.octets()).try_for_each(|(dot, octet)| {
                        f.write_str(dot).and_then(|()| f.write_str(itoa::Buffer::new().format(octet)))
                    })
                }
                address => address.fmt(f),
            },
            Self::Number(number) => number.fmt(f),
            Self::Missing => f.write_str("-"),
        }
    }
}

/// What a [`KeyedLimiter`](crate::KeyedLimiter) can count by: text, an address or an integer.
pub trait Key {
    /// What is hashed to find its counter.
    fn part(&self) -> Part<'_>;
}

impl Key for str {
    #[inline]
    fn part(&self) -> Part<'_> {
        Part::Text(self)
    }
}

impl Key for String {
    #[inline]
    fn part(&self) -> Part<'_> {
        Part::Text(self)
    }
}

impl Key for IpAddr {
    #[inline]
    fn part(&self) -> Part<'_> {
        Part::address(*self, DEFAULT_IPV6_PREFIX)
    }
}

impl<K: Key + ?Sized> Key for &K {
    #[inline]
    fn part(&self) -> Part<'_> {
        K::part(self)
    }
}

macro_rules! integer_keys {
    ($($integer:ty),*) => {$(
        impl Key for $integer {
            #[inline]
            fn part(&self) -> Part<'_> {
                Part::Number(*self as u128)
            }
        }
    )*};
}
integer_keys!(i32, i64, u32, u64, u128, usize);

/// Hashes the parts that say whose counter it is.
#[derive(Clone)]
pub struct KeyHasher(Option<[(u64, SharedSeed); 2]>);

impl KeyHasher {
    /// BLAKE3: the same in every process, for stores that they share.
    pub const STABLE: Self = Self(None);

    /// Much faster, and keyed with a secret of this process so that clients cannot aim at a collision.
    pub fn seeded() -> Self {
        // The operator's secret, if there is one, keeps a client's pseudonym the same after a restart.
        let key = crate::secret::secret_key("weirgate counter keys");
        let seed = |index: usize| u64::from_le_bytes(key.as_chunks().0[index]);
        Self(Some([0, 2].map(|first| (seed(first), SharedSeed::from_u64(seed(first + 1))))))
    }

    /// The hash of the parts, in order.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn hash(&self, parts: &[Part<'_>]) -> u128 {
        let Some([high, low]) = &self.0 else { return stable_hash(parts) };
        let (mut high, mut low) = (FoldHasher::with_seed(high.0, &high.1), FoldHasher::with_seed(low.0, &low.1));
        for part in parts {
            part.feed(
                #[inline(always)]
                |head, bytes| {
                    for hasher in [&mut high, &mut low] {
                        hasher.write_u64(head);
                        hasher.write(bytes);
                    }
                },
            );
        }
        u128::from(high.finish()) << 64 | u128::from(low.finish())
    }
}

/// `name`, with the top bits that all of a client's keys share. They keep it in `client_key`'s shard or cluster slot.
pub(crate) fn key_beside(client_key: u128, name: u128) -> u128 {
    const CLIENT_BITS: u128 = 0xffff << 112;
    client_key & CLIENT_BITS | name & !CLIENT_BITS
}

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has a source of randomness")
}

fn stable_hash(parts: &[Part<'_>]) -> u128 {
    // One call is faster than a `Hasher`, which keeps state for long inputs.
    let mut input = smallvec::SmallVec::<[u8; 128]>::new();
    for part in parts {
        part.feed(|head, bytes| {
            input.extend_from_slice(&head.to_be_bytes());
            input.extend_from_slice(bytes);
        });
    }
    u128::from_be_bytes(*blake3::hash(&input).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

/// What all the counters of one limit have in common: its namespace, rule, algorithm and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Family(u128);

impl Family {
    pub(crate) fn new(parts: &[Part<'_>]) -> Self {
        Self(stable_hash(parts) >> 16)
    }

    /// The bans of clients that are known `by` these attributes.
    pub(crate) fn of_bans(namespace: &str, by: &str) -> Self {
        Self::new(&["ban", namespace, by].map(Part::Text))
    }

    /// The key of one subject's counter. Its top 16 bits are the subject's alone, which keeps a client's counters in
    /// one shard or cluster slot.
    #[inline]
    pub(crate) fn key(self, subject: u128) -> u128 {
        self.0 ^ subject
    }
}
