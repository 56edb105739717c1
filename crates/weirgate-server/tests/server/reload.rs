//! A new policy takes effect however its file is replaced, and usage outlives it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use weirgate_testkit::{Server, WAIT_LIMIT, weirgate};

use crate::support::*;

fn policy(limit: u64) -> String {
    format!("rules: [{{name: api, limit: {limit}/10000h}}]\n")
}

fn start() -> (Server, PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("policy.yaml");
    fs::write(&file, policy(10)).unwrap();
    (Server::start(weirgate!("serve", "--policy", &file)), file, folder)
}

/// Returns how long it took.
async fn wait_for_limit(server: &Server, limit: u64) -> Duration {
    let start = Instant::now();
    while post(server, "/v1/peek", "{}").await.1["limits"][0]["limit"] != limit {
        assert!(start.elapsed() < WAIT_LIMIT, "the limit never became {limit}");
        sleep(Duration::from_millis(20)).await;
    }
    start.elapsed()
}

fn point(link: &Path, target: &str) {
    let new = link.with_file_name("new");
    symlink(target, &new).unwrap();
    fs::rename(new, link).unwrap();
}

#[tokio::test]
async fn editors_and_deploy_scripts_are_followed() {
    let (server, file, _folder) = start();
    assert_eq!(post(&server, "/v1/check", r#"{"cost": 3}"#).await.0, 200);
    let aside = file.with_extension("tmp");
    let mut waits = Vec::new();

    fs::write(&file, policy(11)).unwrap();
    waits.push(wait_for_limit(&server, 11).await);

    fs::write(&aside, policy(12)).unwrap();
    fs::rename(&aside, &file).unwrap();
    waits.push(wait_for_limit(&server, 12).await);

    fs::rename(&file, &aside).unwrap();
    fs::write(&file, policy(13)).unwrap();
    waits.push(wait_for_limit(&server, 13).await);

    // As `cp -p` and `rsync -t` do: the same file, size and time of modification.
    let modified = fs::metadata(&file).unwrap().modified().unwrap();
    fs::write(&file, policy(14)).unwrap();
    fs::File::options().write(true).open(&file).unwrap().set_modified(modified).unwrap();
    waits.push(wait_for_limit(&server, 14).await);

    // A loaded machine may hold up any one of them.
    assert!(waits.iter().any(|wait| *wait < Duration::from_secs(2)), "{waits:?}");
    assert_eq!(post(&server, "/v1/check", "{}").await.1["limits"][0]["remaining"], 10);
}

#[tokio::test]
async fn a_kubernetes_config_map_is_followed() {
    let mount = TempDir::new().unwrap();
    let publish = |version: &str, limit| {
        fs::create_dir(mount.path().join(version)).unwrap();
        fs::write(mount.path().join(version).join("policy.yaml"), policy(limit)).unwrap();
        point(&mount.path().join("..data"), version);
    };
    publish("..1", 10);
    let file = mount.path().join("policy.yaml");
    point(&file, "..data/policy.yaml");
    let server = Server::start(weirgate!("serve", "--policy", &file));
    for (old, new, limit) in [("..1", "..2", 20), ("..2", "..3", 30)] {
        publish(new, limit);
        fs::remove_dir_all(mount.path().join(old)).unwrap();
        wait_for_limit(&server, limit).await;
    }
}

#[tokio::test]
async fn a_bad_or_missing_file_leaves_the_old_policy_serving() {
    let (mut server, file, _folder) = start();
    assert_eq!(post(&server, "/v1/check", r#"{"cost": 3}"#).await.0, 200);
    fs::write(&file, "rules: [{name: api, limit: 5/fortnite}]").unwrap();
    server.wait_for_log("fortnite");
    assert_eq!(post(&server, "/v1/check", "{}").await.1["limits"][0]["remaining"], 6);
    fs::remove_file(&file).unwrap();
    server.signal("HUP");
    server.wait_for_log("No such file");
    assert_eq!(post(&server, "/v1/check", "{}").await.1["limits"][0]["remaining"], 5);
    fs::write(&file, policy(20)).unwrap();
    wait_for_limit(&server, 20).await;
    assert_eq!(post(&server, "/v1/check", "{}").await.1["limits"][0]["remaining"], 14);
}

#[tokio::test]
async fn sighup_reloads_a_file_that_has_not_changed() {
    let (mut server, _file, _folder) = start();
    server.signal("HUP");
    server.wait_for_log("reloaded");
    assert_eq!(get(&server, "/healthz").await.status(), 200);
}

#[tokio::test]
async fn sighup_without_a_file_does_no_harm() {
    let server = Server::start(weirgate!("serve", "--limit", "1/hour"));
    assert_eq!(post(&server, "/v1/check", "{}").await.0, 200);
    server.signal("HUP");
    assert_eq!(post(&server, "/v1/check", "{}").await.0, 429);
}
