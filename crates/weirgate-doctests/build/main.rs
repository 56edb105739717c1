//! Makes a doctest of each Rust block in the manual, and of each block and example program of release 0.1.0.

mod cases;

use std::path::Path;
use std::{env, fs, panic};

use weirgate_testkit::manual::{self, Block, Page, ROOT, Released};

use crate::cases::{CASES, Run};

fn main() {
    for input in ["docs", "README.md", "crates/weirgate-doctests/build"] {
        println!("cargo::rerun-if-changed={ROOT}/{input}");
    }
    // What is wrong with the manual or the clone must fail the tests, and not every build of the workspace.
    let doctests = panic::catch_unwind(doctests).unwrap_or_else(|cause| {
        let cause = cause.downcast_ref::<String>().map_or("the manual cannot be read", |cause| cause);
        // A file that is missing makes cargo run this script again.
        println!("cargo::rerun-if-changed=missing");
        format!("compile_error!({cause:?});")
    });
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("examples.rs"), doctests).expect("OUT_DIR is writable");
}

fn doctests() -> String {
    let (released, mut blocks) = (Released::extract(), manual::examples(&["rust"]));
    blocks.extend(released.examples(&["rust"]));
    blocks.extend(["axum", "keyed", "settle"].map(|name| program(&released, name)));
    manual::with_cases(blocks, CASES).iter().map(|(block, run)| doctest(block, run)).collect()
}

/// An example program, as a block that defines its `main`.
fn program(released: &Released, name: &str) -> Block {
    let path = format!("crates/weirgate/examples/{name}.rs");
    let source = fs::read_to_string(released.root().join(&path)).expect("an example");
    let code: Vec<_> = source.lines().filter(|line| !line.starts_with("//!")).collect();
    Page::parse(&format!("{}{path}", Released::PREFIX), &format!("```rust\n{}\n```", code.join("\n"))).blocks.remove(0)
}

/// A block is the body of a function, so that the page can use `?` and `.await` without showing that function.
fn doctest(block: &Block, Run { before, after, meanwhile, .. }: &Run) -> String {
    let name = block.place.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let code =
        block.text.replace(r#""127.0.0.1:3000""#, "*ADDRESS").replace(r#""redis://127.0.0.1:6379""#, "redis.url()");
    let prelude = include_str!("prelude.rs");
    let body = format!("{prelude}\nrun(async {{\n{before}\n{code}{after}\nOk(())\n}}, async {{ {meanwhile} }});");
    format!("#[doc = {:?}]\nmod at_{name} {{}}\n", format!("```\n{body}\n```"))
}
