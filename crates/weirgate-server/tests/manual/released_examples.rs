//! The policies among the examples of release 0.1.0 still do what their comments say.

use std::fs;
use std::path::Path;

use serde_json::Value;
use weirgate_testkit::manual::{ROOT, Released};
use weirgate_testkit::weirgate;

use crate::policies::FILES;

fn succeeds(mut command: std::process::Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

#[test]
fn its_policies_pass_their_cases() {
    let released = Released::extract();
    for name in ["downloads", "endpoints", "llm", "login", "saas"] {
        // Today's cases serve for the examples that have not been rewritten.
        let own = Path::new(FILES).join(format!("released-{name}.cases.yaml"));
        let cases = if own.exists() { own } else { format!("{ROOT}/examples/policies/{name}.cases.yaml").into() };
        let beside_policy = released.root().join("examples/policies/cases.yaml");
        fs::copy(cases, &beside_policy).unwrap();
        succeeds(weirgate!("test", &beside_policy));
    }
}

#[test]
fn the_limits_in_its_manifests_load() {
    let released = Released::extract();
    for (manifest, file, flag) in [
        ("deploy/kubernetes/weirgate.yaml", "weirgate.yaml", "--policy"),
        ("deploy/istio/ratelimit.yaml", "config.yaml", "--envoy-config"),
    ] {
        let manifest = fs::read_to_string(released.root().join(manifest)).unwrap();
        let resources: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
        let path = released.root().join(file);
        fs::write(&path, resources[0]["data"][file].as_str().unwrap()).unwrap();
        succeeds(weirgate!("validate", flag, &path));
    }
}
