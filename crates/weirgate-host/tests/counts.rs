//! Whose count it is, and how long it lasts. Dropping an engine and making another stands for a restart.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use weirgate::{Limiter, Policy, Request};
use weirgate_host::{Engine, Error, Kind, Memory, Place, Setup};

/// An application with a file store. Its name is its folder's, so that no two tests have limits that are alike.
struct Application(TempDir);

impl Application {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn store(&self) -> String {
        format!("file:{}", self.0.path().display())
    }

    fn open(&self, mut options: Json, setup: Setup<'_>) -> Result<Engine, Error> {
        options["store"] = self.store().into();
        Engine::new(&options.to_string(), &Setup { application: setup.application.or(self.0.path().to_str()), ..setup })
    }

    fn middleware(&self, options: Json) -> Engine {
        self.open(options, as_middleware()).unwrap()
    }
}

fn as_middleware() -> Setup<'static> {
    Setup { kind: Kind::Middleware, ..Setup::default() }
}

/// Counts a request, and says how many have been counted.
fn used(engine: &Engine) -> u64 {
    let limit = engine.check([]).wait().unwrap().limits[0];
    limit.limit - limit.remaining
}

/// The names that an error says to add.
fn suggested_names(result: Result<Engine, Error>) -> Vec<String> {
    let message = result.err().expect("start-up stops").to_string();
    message.split("`name=\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
}

#[test]
fn a_count_outlives_a_change_of_options_and_a_limit_added_above() {
    let application = Application::new();
    assert_eq!(used(&application.middleware(json!({"limit": "10/year"}))), 1);
    let above =
        [json!({"limit": "10/hour"}), json!({"limit": "10/year", "key": "ip"})].map(|it| application.middleware(it));
    let changed = application.middleware(json!({"limit": ["11/year", "5/s"], "tiers": {"premium": "2x"}}));
    assert_eq!([&above[0], &above[1], &changed].map(used), [1, 1, 2]);
}

#[test]
fn applications_and_views_are_apart_unless_they_share_a_name() {
    let shared = Application::new();
    let long = "x".repeat(300);
    let views = [None, Some("View.<locals>.é"), Some("View.<locals>.è"), Some(&long), Some(&long[1..])];
    let count = |application, view, name: Option<&str>| {
        let places = [Place { view, ..Place::default() }];
        let setup = Setup { application: Some(application), places: &places, ..as_middleware() };
        used(&shared.open(json!({"limit": "99/year", "name": name}), setup).unwrap())
    };
    for round in [1, 2] {
        for application in ["shop", "blog", "/srv/staging/releases/1/main.js", "/srv/production/releases/1/main.js"] {
            assert_eq!(views.map(|view| count(application, view, None)), [round; 5]);
        }
    }
    assert_eq!(count("/srv/staging/releases/2/main.js", None, None), 3);
    assert_eq!([count("shop", None, Some("both")), count("blog", views[1], Some("both"))], [1, 2]);
}

#[test]
fn order_tells_apart_short_limits_that_are_otherwise_alike() {
    let application = Application::new();
    let open = |instance| application.open(json!({"limit": "9/23h"}), Setup { instance, ..as_middleware() }).unwrap();
    for round in [1, 2] {
        let engines = ["first", "second", "first"].map(open);
        assert_eq!(engines.each_ref().map(used), [2 * round - 1, round, 2 * round]);
    }
}

#[test]
fn long_limits_that_are_alike_need_a_name_and_the_suggested_one_keeps_the_count() {
    for kind in [Kind::Middleware, Kind::Limiter] {
        let application = Application::new();
        let open = |options| application.open(options, Setup { kind, ..Setup::default() });
        assert!(open(json!({"limit": "5/year", "burst": 1})).is_err());
        let first = open(json!({"limit": "10/year"})).unwrap();
        assert_eq!([used(&first), used(&open(json!({"limit": "10/year"})).unwrap())], [1, 2]);
        let names = suggested_names(open(json!({"limit": "20/year"})));
        assert_eq!(used(&open(json!({"limit": "10/year", "name": names[0]})).unwrap()), 3);
    }
}

#[test]
fn plain_limiters_that_are_made_for_each_call_count_together_only_if_they_are_equal() {
    for limits in [["5/50m", "6/50m"], ["5/7h", "6/7h"]] {
        let application = Application::new();
        let count = |index: usize| used(&application.open(json!({"limit": limits[index]}), Setup::default()).unwrap());
        assert_eq!([0, 1, 1, 0].map(count), [1, 1, 2, 2]);
    }
}

/// The library leaves no record of its version, so the store is then as 0.1.0 would have left it.
fn count_as_0_1_0(store: &str, prefix: &str, name: &str) {
    let rules = json!([{"name": name, "limit": "10/year"}]);
    let policy = json!({"store": store, "store_prefix": prefix, "store_timeout": "30s", "rules": rules});
    assert!(Limiter::new(Policy::from_value(&policy).unwrap()).unwrap().check(&Request::new()).wait().unwrap().allowed);
}

#[test]
fn a_long_limit_that_would_lose_its_counts_from_0_1_0_gives_the_name_to_add() {
    let (application, redis) = (Application::new(), weirgate_testkit::redis::Redis::start());
    let places = [Place { former_name: Some("express-2"), ..Place::default() }];
    let setup = Setup { application: application.0.path().to_str(), places: &places, ..as_middleware() };
    let open = |store: &str, prefix, limit, name: Option<&str>| {
        let options =
            json!({"store": store, "store_prefix": prefix, "store_timeout": "30s", "limit": limit, "name": name});
        Engine::new(&options.to_string(), &setup)
    };
    let cluster = weirgate_testkit::redis::Cluster::start();
    for store in [application.store(), redis.url(), cluster.url()] {
        count_as_0_1_0(&store, "[old]:", "express-2");
        assert_eq!(used(&open(&store, "[old]:", "10/hour", None).unwrap()), 1);
        let names = suggested_names(open(&store, "[old]:", "10/year", None));
        assert_eq!(names[0], "express-2");
        assert_eq!(used(&open(&store, "[old]:", "10/year", Some(&names[0])).unwrap()), 2);
    }
    let fresh = || used(&open(&redis.url(), "new:", "10/year", None).unwrap());
    assert_eq!([fresh(), fresh()], [1, 2]);
}

#[test]
fn a_long_limit_that_0_1_0_counted_alone_does_not_move_to_the_applications_store_unasked() {
    let (application, former) = (Application::new(), tempfile::tempdir().unwrap());
    let policy = former.path().join("policy.yaml");
    std::fs::write(&policy, "rules: [{name: exports, limit: 10/year}]").unwrap();
    let folder = weirgate::deployment::default_folder(Some(&policy)).unwrap();
    let former_store = format!("file:{}", folder.display());
    count_as_0_1_0(&former_store, "weirgate:", "exports");

    let defaults = json!({"store": application.store()}).to_string();
    let setup = Setup { defaults: Some(&defaults), formerly_alone: true, ..as_middleware() };
    let open = |store: Option<&str>| Engine::new(&json!({"policy": policy, "store": store}).to_string(), &setup);
    let (stopped, kept) = (open(None).err(), used(&open(Some(&former_store)).unwrap()));
    std::fs::remove_dir_all(folder).unwrap();
    assert!(stopped.unwrap().to_string().contains(&format!("Add `store={former_store:?}`")));
    assert_eq!(kept, 2);
}

#[test]
fn a_test_run_counts_in_memory_and_can_move_the_clock() {
    let memory = Arc::new(Memory::default());
    let setup = Setup { test_run: true, memory: Some(&memory), ..Setup::default() };
    let on_file = Application::new().open(json!({}), setup).unwrap();
    assert_eq!(used(&on_file), 1);
    assert!(memory.advance_clock(Duration::from_secs(1)).is_err());

    let engine = Engine::new(r#"{"limit": "2/48h"}"#, &setup).unwrap();
    assert_eq!([used(&engine), used(&engine)], [1, 2]);
    memory.advance_clock(Duration::from_hours(48)).unwrap();
    assert_eq!([used(&engine), used(&engine)], [1, 2]);
    memory.forget();
    assert_eq!(used(&engine), 1);
}
