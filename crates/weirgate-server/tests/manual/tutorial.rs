//! Follows docs/tutorial.md from top to bottom, in an empty folder.
//!
//! | Fence | The test |
//! |---|---|
//! | `sh`, `console` | runs each command, and compares what it prints. A line of `...` stands for any lines |
//! | `console varies=REGEX` | ignores what matches, such as times, and the width of columns |
//! | `sh server=PORT` | starts a server in place of any that has that port, and waits for it |
//! | `text log=PORT` | waits for that server to log each line |
//! | `yaml file=NAME` | saves the file |

use std::fs;

use weirgate_testkit::manual::{Block, Page};

use crate::reader::Reader;

fn follow(reader: &mut Reader, block: &Block) {
    if let Some(name) = block.value("file") {
        // On a loaded machine, a slow Redis must not be taken for an outage.
        let patience = if block.has("other") { "" } else { "store_timeout: 30s\n" };
        fs::write(reader.folder.path().join(name), reader.with_free_ports(&block.text) + patience).unwrap();
    } else if let Some(port) = block.value("server") {
        reader.start(port, &block.text);
    } else if let Some(port) = block.value("log") {
        for line in reader.with_free_ports(&block.text).lines() {
            reader.servers.get_mut(port).unwrap().wait_for_log(line);
        }
    } else if ["sh", "console"].contains(&&*block.language) && !block.has("fragment") {
        block.commands().iter().for_each(|typed| reader.check(&block.place, typed, block.value("varies")));
    }
}

#[test]
fn the_commands_give_the_results_shown() {
    let mut reader = Reader::new();
    for block in &Page::read("docs/tutorial.md").blocks {
        follow(&mut reader, block);
    }
    assert_eq!(reader.servers.len(), 4, "it ends with the application, Redis and two proxies");
}
