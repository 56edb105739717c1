//! `weirgate key`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use weirgate_testkit::weirgate;

use crate::support::*;
use crate::upstream::App;

fn outcome(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn a_new_key_names_its_caller_however_the_file_was_saved() {
    let (app, folder) = (App::start().await, TempDir::new().unwrap());
    let printed = outcome(weirgate!("key", "--user", "bob")).unwrap();
    let (bobs_key, entry) = printed.trim_end().split_once('\n').unwrap();
    for (number, saved) in [format!("{entry}\n"), format!("\u{feff}# Keys\r\n  {entry}")].iter().enumerate() {
        let file = folder.path().join(format!("keys-{number}.yaml"));
        fs::write(&file, saved).unwrap();
        let anns_key =
            outcome(weirgate!("key", "--user", "ann: \"#1\"", "--tier", "premium", "--file", &file)).unwrap();
        assert!(!fs::read_to_string(&file).unwrap().contains(anns_key.trim_end()));

        let rules = "rules: [{limit: 10/hour, tiers: {premium: 3x, anonymous: 0.1x}}]";
        let server = proxy(&app.url, &format!("identity: {{api_keys: {file:?}}}\n{rules}"), &[]);
        for (key, limit) in [(anns_key.trim_end(), "30"), (bobs_key, "10"), ("wg_made_up", "1")] {
            let response = http1().get(server.url("/")).header("x-api-key", key).send().await.unwrap();
            assert_eq!(response.headers()["x-ratelimit-limit"], limit);
        }
    }
}

#[test]
fn a_missing_file_is_made_and_one_of_another_shape_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("keys.yaml");
    outcome(weirgate!("key", "--field", "org=a=b", "--file", &file)).unwrap();
    assert!(fs::read_to_string(&file).unwrap().ends_with("\"org\": \"a=b\"}\n"));
    for other in ["[{sha256: abc}]\n", HIGH_LIMIT, "rules:\n  - limit: 5/s\n"] {
        fs::write(&file, other).unwrap();
        assert!(outcome(weirgate!("key", "--file", &file)).unwrap_err().contains("not a YAML list"));
        assert_eq!(fs::read_to_string(&file).unwrap(), other);
    }
}

#[test]
fn a_bad_field_names_its_cause() {
    for (command, cause) in [
        (weirgate!("key", "--expires", "soon"), "2030-01-31"),
        (weirgate!("key", "--field", "acme"), "NAME=VALUE"),
        (weirgate!("key", "--user", "ann", "--field", "user=bob"), "already has the field `user`"),
    ] {
        assert!(outcome(command).unwrap_err().contains(cause), "{cause}");
    }
}
