//! Holds the manual to the product. `weirgate_testkit::manual` says how a page marks its examples.
//!
//! Rust is run by `weirgate-doctests`, and the other languages by their packages' suites.

mod commands;
mod from_nginx;
mod links;
mod picture;
mod policies;
mod reader;
mod released_examples;
mod scenes;
mod tutorial;

use weirgate_testkit::manual;

#[test]
fn every_block_is_data_or_in_a_language_that_is_run() {
    let run = ["console", "java", "js", "properties", "python", "rust", "sh", "ts", "yaml"];
    let data = ["", "http", "json", "nginx", "text", "xml"];
    for block in manual::pages().iter().flat_map(|page| &page.blocks).filter(|block| !block.has("fragment")) {
        assert!(run.iter().chain(&data).any(|it| *it == block.language), "{}: no test runs it", block.place);
    }
}
