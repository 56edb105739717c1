//! Standing in for envoyproxy/ratelimit.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use weirgate_testkit::Server;

use crate::support::{Folder, Service, command, failure, http};

/// A window that is most unlikely to end during a test.
pub fn config(count: u32) -> String {
    format!("domain: shop\ndescriptors:\n  - {{key: user, rate_limit: {{unit: year, requests_per_unit: {count}}}}}\n")
}

pub fn with_config(subcommand: &str, path: &Path) -> Command {
    let mut command = command(subcommand);
    command.arg("--envoy-config").arg(path);
    command
}

#[tokio::test]
async fn a_config_map_reloads_and_keeps_its_counts() {
    let folder = Folder::new();
    let publish = |version: &str, text: &str| {
        folder.write(&format!("{version}/shop.yaml"), text);
        symlink(version, folder.path().join("..next")).unwrap();
        std::fs::rename(folder.path().join("..next"), folder.path().join("..data")).unwrap();
    };
    publish("..1", &config(2));
    symlink("..data/shop.yaml", folder.path().join("shop.yaml")).unwrap();
    folder.write("shop.yaml~", "an editor's copy");
    let mut server = Server::start(with_config("serve", folder.path()));
    let mut service = Service::at(server.address()).await;
    assert_eq!(service.ask("user=ann").await, "OK: OK 1");

    publish("..2", &config(9).replace("year", "yaer"));
    assert!(server.wait_for_log("keeping the old limits").contains("shop.yaml:3:"));
    assert_eq!(service.ask("user=ann user=ann").await, "OVER_LIMIT: OK 0, OVER_LIMIT 0");

    publish("..3", &config(10));
    server.wait_for_log("reloaded 1 limits");
    assert_eq!(service.ask("user=ann").await, "OK: OK 6");

    folder.write("more/blog.yaml", config(1).replace("shop", "blog"));
    server.wait_for_log("reloaded 2 limits");

    let metrics = http().get(server.admin_url("/metrics")).send().await.unwrap().text().await.unwrap();
    for (outcome, count) in [("allowed", 2), ("refused", 1)] {
        let line = format!("weirgate_decisions_total{{rule=\"shop.user\",outcome=\"{outcome}\"}} {count}\n");
        assert!(metrics.contains(&line), "{line} is not in {metrics}");
    }
}

#[tokio::test]
async fn a_long_limit_outlives_a_restart() {
    let (folder, state) = (Folder::new(), Folder::new());
    let start = || {
        let mut command = with_config("serve", folder.path());
        command.env("STATE_DIRECTORY", state.path());
        Server::start(command)
    };
    folder.write("shop.yaml", config(2).replace("year", "minute"));
    let mut server = start();
    folder.write("shop.yaml", config(2));
    server.wait_for_log("needs a restart");
    for expected in ["OK: OK 1", "OK: OK 0"] {
        server.kill();
        server = start();
        assert_eq!(Service::at(server.address()).await.ask("user=ann").await, expected);
    }
}

#[test]
fn validate_lists_the_limits_or_names_the_mistake() {
    let folder = Folder::new();
    assert!(failure(&mut with_config("validate", folder.path())).contains("holds no files"));
    let file = folder.write("a.yaml", format!("\u{feff}{}", config(2).replace('\n', "\r\n")));
    let printed = String::from_utf8(with_config("validate", &file).output().unwrap().stdout).unwrap();
    assert_eq!(printed, format!("{} is valid.\n  shop.user: 2/year\n", file.display()));

    folder.write("b.yaml", config(3).replace("user", "team"));
    assert!(failure(&mut with_config("validate", folder.path())).contains("b.yaml:1:1: another file has the domain"));
    assert!(
        with_config("validate", folder.path()).env("MERGE_DOMAIN_CONFIG", "true").output().unwrap().status.success()
    );
    assert!(failure(with_config("validate", &file).env("SHADOW_MODE", "ture")).contains("SHADOW_MODE is \"ture\""));
    symlink(".", folder.path().join("loop")).unwrap();
    assert!(failure(&mut with_config("validate", folder.path())).contains("nested folders"));
}

#[test]
fn no_variable_opens_a_port_to_strangers() {
    let folder = Folder::new();
    let file = folder.write("shop.yaml", config(1));
    for variable in ["HOST", "GRPC_HOST"] {
        let said = failure(with_config("serve", &file).env(variable, "::"));
        assert!(said.contains("anyone who can reach [::]:808") && said.contains("--no-auth"), "{said}");
    }
}
