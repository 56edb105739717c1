//! Runs the commands of every page but the tutorial, and of release 0.1.0's pages. Each block has a folder of its own.

use std::path::Path;
use std::{fs, panic, thread};

use regex_lite::Regex;
use serde_json::Value;
use weirgate_testkit::manual::{self, Block, ROOT, Released, Typed};

use crate::policies::FILES;
use crate::reader::Reader;
use crate::scenes::{Output, SCENES, Scene};

/// Commands that build, install or deploy, and the gateways, which `tests/gateways` runs on the same files.
const NOT_RUN: &str =
    r"^(\w+=\S+ )*(\(cd |scripts/|bench/|(cargo|npm|pip|sudo|docker|kubectl|envoy|traefik|caddy) |#|\s*$)";

/// What stands in for other programs, hosts and folders, so that nothing leaves this folder or loopback.
const STAND_INS: [(&str, &str); 8] = [
    (r"^cargo run [^#]*-- ", "weirgate "),
    (r"^docker compose logs web", "sed 's/^/web-1  | /' access.log"),
    (r"^kubectl logs [^|]*", "sed 's,^,[pod/gateway/nginx] 2026-10-10T12:00:02.000000001Z ,' access.log "),
    (r"/var/log/nginx/", ""),
    (r"http://10\.0\.0\.2:3000", "http://127.0.0.1:8081"),
    (r"--upstream https?://(10\.0\.0\.1|[a-z][\w.]+)(:\d+)?", "--upstream http://127.0.0.1:3000"),
    (r"--listen (0\.0\.0\.0)?:\d+", "--listen 127.0.0.1:8080"),
    (r"\s+&$", ""),
];

fn commands(block: &Block) -> Vec<Typed> {
    let mut commands = block.commands();
    for (pattern, stand_in) in STAND_INS {
        let pattern = Regex::new(pattern).unwrap();
        commands.iter_mut().for_each(|typed| typed.command = pattern.replace_all(&typed.command, stand_in).into());
    }
    let not_run = Regex::new(NOT_RUN).unwrap();
    commands.retain(|typed| !not_run.is_match(&typed.command));
    commands
}

fn is_server(command: &str) -> bool {
    command.starts_with("weirgate serve") || command.starts_with("weirgate proxy")
}

/// Runs a command, whatever it prints.
fn type_in(reader: &mut Reader, place: &str, command: &str) -> String {
    if is_server(command) {
        reader.start(if command.contains("--listen 8081") { "8081" } else { "8080" }, command);
    } else if command.starts_with("python3 -m http.server 3000") {
        reader.start("3000", command);
    } else {
        return reader.run(place, &Typed { command: command.into(), output: String::new() });
    }
    String::new()
}

fn play(block: &Block, scene: &Scene, root: &Path) {
    let (mut reader, place) = (Reader::new(), &block.place);
    let examples = root.join("examples");
    let copy = format!("cp -R '{0}' '{0}'/replay/* '{FILES}'/* . && cp policy.yaml weirgate.yaml", examples.display());
    type_in(&mut reader, place, &copy);
    for (name, page, piece) in scene.saved {
        let mut blocks = manual::Page::read(page).blocks.into_iter();
        let saved = blocks.find(|block| block.text.contains(piece)).unwrap_or_else(|| panic!("{page} lacks {piece}"));
        fs::write(reader.folder.path().join(name), saved.text).unwrap();
    }
    scene.before.iter().for_each(|command| drop(type_in(&mut reader, place, command)));
    for typed in commands(block) {
        match scene.output {
            _ if typed.output.is_empty() => drop(type_in(&mut reader, place, &typed.command)),
            Output::Exact => reader.check(place, &typed, None),
            Output::Without(varying) => reader.check(place, &typed, Some(varying)),
            Output::Changed => {
                manual::assert_listed("the output of the admin commands or of `replay`");
                let printed = type_in(&mut reader, place, &format!("{} --json", typed.command));
                assert!(serde_json::from_str::<Value>(&printed).is_ok_and(|json| json.is_object()), "{printed}");
            }
        }
    }
    scene.after.iter().for_each(|command| drop(type_in(&mut reader, place, command)));
}

#[test]
fn every_command_runs_and_prints_what_is_shown() {
    let (released, languages) = (Released::extract(), ["sh", "console"]);
    let mut blocks = manual::examples(&languages);
    blocks.extend(released.examples(&languages));
    blocks.retain(|block| block.page() != "docs/tutorial.md" && !commands(block).is_empty());
    let played = manual::with_cases(blocks, SCENES);
    let has_failed = |(block, scene): &&(Block, &Scene)| {
        let root = if block.place.starts_with(Released::PREFIX) { released.root() } else { Path::new(ROOT) };
        panic::catch_unwind(|| play(block, scene, root)).is_err()
    };
    // Most of a block's time is spent waiting for a server to start, so several go at once.
    let failed: Vec<_> = thread::scope(|scope| {
        let play_part = |part| scope.spawn(move || <[_]>::iter(part).filter(has_failed).collect::<Vec<_>>());
        let players: Vec<_> = played.chunks(played.len().div_ceil(6)).map(play_part).collect();
        players.into_iter().flat_map(|player| player.join().unwrap()).map(|(block, _)| &block.place).collect()
    });
    assert!(failed.is_empty(), "{failed:?}");
}
