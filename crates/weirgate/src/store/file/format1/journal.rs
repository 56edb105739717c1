//! Reads format 1's journal: the counters that were written after LMDB's last commit.
//!
//! A frame is the number of the transaction that it waits for (8 bytes), the length of its rows (4), a checksum (8), and
//! the rows. A row is its key (16), a flag (1), the length of its value (2), and the value. Each checksum also covers the
//! one before it, so the journal ends at the first frame that is torn or left over.

use bytes::Buf;
use foldhash::HashMap;

/// The latest value of each counter.
pub(super) fn rows(mut journal: &[u8], transaction: u64) -> HashMap<u128, &[u8]> {
    let (mut all, mut checksum) = (HashMap::default(), transaction);
    while let Some(mut head) = journal.split_off(..20) {
        let (waits_for, length, stated) = (head.get_u64(), head.get_u32(), head.get_u64());
        let Some(mut rows) = journal.split_off(..length as usize) else { break };
        checksum =
            (&blake3::Hasher::new().update(&checksum.to_be_bytes()).update(rows).finalize().as_bytes()[..]).get_u64();
        if (waits_for, stated) != (transaction, checksum) {
            break;
        }
        all.extend(std::iter::from_fn(|| {
            let (key, _, length) = (rows.try_get_u128().ok()?, rows.try_get_u8().ok()?, rows.try_get_u16().ok()?);
            Some((key, rows.split_off(..usize::from(length))?))
        }));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &str = "00000000000000090000001670485a5fd0de90ce00000000000000000000000000000007010003726f77";

    #[test]
    fn a_frame_counts_only_whole_and_under_its_own_transaction() {
        let frame = hex::decode(FRAME).unwrap();
        assert_eq!(Vec::from_iter(rows(&frame, 9)), [(7, &b"row"[..])]);
        assert!(rows(&frame, 10).is_empty());
        for at in 0..frame.len() {
            assert!(rows(&frame[..at], 9).is_empty());
            assert!(rows(&[&frame[..at], &[!frame[at]], &frame[at + 1..]].concat(), 9).is_empty());
        }
    }
}
