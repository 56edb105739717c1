//! One program for all targets, so that there is one to link. `scripts/fuzz` runs it.

#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use weirgate_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target");
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("there is no target `{name}`"))
});

fn write_seeds(corpus: &Path) {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(
    init: env::var("FUZZ_CORPUS").iter().for_each(|corpus| write_seeds(corpus.as_ref())),
    |input: &[u8]| (TARGET.run)(input)
);
