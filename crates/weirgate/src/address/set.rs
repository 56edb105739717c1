use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;

use super::parse::{not_a_range, parse_range};
use crate::text_file::{read_text, text_without_bom};

const MAX_LIST_MIB: u64 = 64;

/// A set of address ranges, searched in logarithmic time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AddressSet {
    v4: Spans<u32>,
    v6: Spans<u128>,
}

impl AddressSet {
    /// Reads a list file of at most 64 MiB. The error names the file and line.
    pub fn load(path: &Path) -> Result<Self, String> {
        Self::parse(&read_text(path, MAX_LIST_MIB)?).map_err(|error| format!("{}, {error}", path.display()))
    }

    /// Reads addresses and CIDR ranges, separated by line ends, spaces or commas. `#` and `;` start comments.
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut ranges = Vec::new();
        // Files that were joined with `cat` keep their byte order marks.
        for (index, line) in list.lines().map(text_without_bom).enumerate() {
            // A lone carriage return ends a comment too, or a file with old Mac line ends would lose its entries.
            let uncommented = line.split('\r').filter_map(|line| line.split(['#', ';']).next());
            let words = uncommented.flat_map(|line| line.split(|c: char| c.is_whitespace() || c == ','));
            for word in words.filter(|word| !word.is_empty()) {
                ranges.push(parse_range(word).ok_or_else(|| format!("line {}: {}", index + 1, not_a_range(word)))?);
            }
        }
        Ok(ranges.into_iter().collect())
    }

    /// Whether a range holds `address`.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        match address.to_canonical() {
            IpAddr::V4(address) => self.v4.covers(address.to_bits(), address.to_bits()),
            IpAddr::V6(address) => self.v6.covers(address.to_bits(), address.to_bits()),
        }
    }

    /// Whether the set holds every address of `range`.
    pub fn covers(&self, range: IpNet) -> bool {
        match range {
            IpNet::V4(range) => self.v4.covers(range.network().to_bits(), range.broadcast().to_bits()),
            IpNet::V6(range) => self.v6.covers(range.network().to_bits(), range.broadcast().to_bits()),
        }
    }

    /// Whether the set holds no address.
    pub fn is_empty(&self) -> bool {
        self.v4.0.is_empty() && self.v6.0.is_empty()
    }

    /// The addresses that are in either set.
    #[must_use]
    pub(crate) fn union(self, other: Self) -> Self {
        Self { v4: Spans::new([self.v4.0, other.v4.0].concat()), v6: Spans::new([self.v6.0, other.v6.0].concat()) }
    }
}

impl FromIterator<IpNet> for AddressSet {
    fn from_iter<I: IntoIterator<Item = IpNet>>(ranges: I) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for range in ranges {
            match range {
                IpNet::V4(range) => v4.push((range.network().to_bits(), range.broadcast().to_bits())),
                IpNet::V6(range) => v6.push((range.network().to_bits(), range.broadcast().to_bits())),
            }
        }
        Self { v4: Spans::new(v4), v6: Spans::new(v6) }
    }
}

/// First and last addresses, sorted, with no two spans touching.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Spans<T>(Vec<(T, T)>);

impl<T: Copy + Ord + Into<u128>> Spans<T> {
    fn new(mut spans: Vec<(T, T)>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.0.into() <= kept.1.into().saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        spans.shrink_to_fit();
        Self(spans)
    }

    #[inline]
    fn covers(&self, first: T, last: T) -> bool {
        self.0.get(self.0.partition_point(|span| span.1 < last)).is_some_and(|span| span.0 <= first)
    }
}
