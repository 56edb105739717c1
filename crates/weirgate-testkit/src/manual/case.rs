//! Finds the test for each block.

use super::Block;

/// A way to run some blocks.
pub trait Case {
    /// A piece of the text of those blocks.
    fn piece(&self) -> &str;
}

/// Each block with the first case that fits it. Panics if a block has no case, or a case no block.
#[track_caller]
pub fn with_cases<T: Case>(blocks: Vec<Block>, cases: &[T]) -> Vec<(Block, &T)> {
    let case_of = |block: &Block| cases.iter().find(|case| block.text.contains(case.piece()));
    for case in cases {
        let is_used = blocks.iter().filter_map(case_of).any(|found| std::ptr::eq(found, case));
        assert!(is_used, "no block of the manual is left for the case {:?}", case.piece());
    }
    let pair = |block: Block| match case_of(&block) {
        Some(case) => (block, case),
        None => panic!("{}: no case runs this block. Add one, or mark its fence with `fragment`.", block.place),
    };
    blocks.into_iter().map(pair).collect()
}
