//! The project's Markdown pages, for the tests that hold them to the product.
//!
//! Every YAML block must load as a policy, and every block of code or commands is run. A test finds the [`Case`] that
//! runs a block by a piece of its text, and fails if there is none. The packages' suites do the same for JavaScript,
//! TypeScript, Python and Java. A block that needs other treatment says so after its language, where readers do not
//! see it:
//!
//! | Fence | The block |
//! |---|---|
//! | `yaml settings` | is a policy without its rules |
//! | `yaml rule` | is the keys of one rule |
//! | `yaml other` | is another kind of file |
//! | `LANGUAGE fragment` | cannot stand alone, and is not checked |
//!
//! The tutorial has a few more words, which its test in `weirgate-server/tests/manual` explains.

mod block;
mod case;
mod released;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub use self::block::{Block, Typed};
pub use self::case::{Case, with_cases};
pub use self::released::{Released, assert_listed};

/// The repository's root.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// One Markdown file.
#[derive(Debug, Default)]
pub struct Page {
    /// Its path from the repository's root.
    pub name: String,
    /// Its fenced blocks, in order.
    pub blocks: Vec<Block>,
    /// The target of each link and image, with its line.
    pub links: Vec<(usize, String)>,
    /// The anchor that GitHub gives each heading.
    pub anchors: Vec<String>,
}

/// The README and every page in `docs`.
pub fn pages() -> Vec<Page> {
    pages_in(Path::new(ROOT), "")
}

/// The blocks of [`pages`] in these languages, less the fragments.
pub fn examples(languages: &[&str]) -> Vec<Block> {
    examples_of(pages(), languages)
}

fn pages_in(root: &Path, prefix: &str) -> Vec<Page> {
    let files = fs::read_dir(root.join("docs")).expect("the folder docs");
    let names = files.map(|file| format!("docs/{}", file.expect("a file in docs").file_name().display()));
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]).collect();
    names.sort();
    let read = |name| Page::parse(&format!("{prefix}{name}"), &fs::read_to_string(root.join(name)).expect("a page"));
    names.iter().map(read).collect()
}

fn examples_of(pages: Vec<Page>, languages: &[&str]) -> Vec<Block> {
    let blocks = pages.into_iter().flat_map(|page| page.blocks);
    blocks.filter(|block| languages.contains(&&*block.language) && !block.has("fragment")).collect()
}

impl Page {
    /// Reads the file at this path from the repository's root.
    #[track_caller]
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(Path::new(ROOT).join(name));
        Self::parse(name, &text.unwrap_or_else(|error| panic!("cannot read {name}: {error}")))
    }

    /// Reads `markdown` as if it were that file.
    pub fn parse(name: &str, markdown: &str) -> Self {
        let mut page = Self { name: name.into(), ..Self::default() };
        let mut text = String::new();
        let mut fence = String::new();
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    fence = if let CodeBlockKind::Fenced(words) = kind { words.into_string() } else { String::new() };
                    text.clear();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into_string()));
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block::new(name, line(), &fence, &text)),
                _ => {}
            }
        }
        page
    }

    /// The folder that its relative links start from.
    pub fn folder(&self) -> PathBuf {
        Path::new(ROOT).join(&self.name).with_file_name("")
    }

    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut candidates = [plain.clone()].into_iter().chain((1..).map(|repeat| format!("{plain}-{repeat}")));
        let unused = candidates.find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(unused);
    }
}
