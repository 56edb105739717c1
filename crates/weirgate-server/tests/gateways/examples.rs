//! The limits inside the examples load.

use std::fs;

use serde_json::Value;

use crate::support::{Folder, command, in_repository};

fn validated(flag: &str, text: &str) -> String {
    let folder = Folder::new();
    let output = command("validate").arg(flag).arg(folder.write("limits.yaml", text)).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap()
}

fn read(file: &str) -> String {
    fs::read_to_string(in_repository(file)).unwrap()
}

fn in_config_map(manifest: &str, file: &str) -> String {
    let resources: Vec<Value> = serde_saphyr::from_multiple(&read(manifest)).unwrap();
    resources[0]["data"][file].as_str().unwrap().into()
}

#[test]
fn every_example_is_valid() {
    for (flag, text, limit) in [
        ("--policy", read("examples/gateways/weirgate.yaml"), "login: 5/15m"),
        ("--policy", in_config_map("deploy/kubernetes/weirgate.yaml", "weirgate.yaml"), "100000/month"),
        ("--envoy-config", read("examples/gateways/envoy/ratelimit.yaml"), "shop.remote_address_10.*: unlimited"),
        ("--envoy-config", in_config_map("deploy/istio/ratelimit.yaml", "config.yaml"), "100/minute"),
    ] {
        assert!(validated(flag, &text).contains(limit), "{text}");
    }
}

#[test]
fn a_stopping_pod_serves_until_traffic_has_moved_away() {
    for manifest in ["deploy/kubernetes/weirgate.yaml", "deploy/istio/ratelimit.yaml"] {
        let resources: Vec<Value> = serde_saphyr::from_multiple(&read(manifest)).unwrap();
        let pod = &resources.iter().find(|it| it["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
        let wait = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64().unwrap();
        assert!(wait >= 5 && pod["terminationGracePeriodSeconds"].as_u64().unwrap() > wait + 25, "{manifest}");
    }
}
