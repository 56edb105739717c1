//! The CPU limit of an Amazon ECS task. It is set on a cgroup above the container's, which the container cannot see.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use weirgate_core::{Micros, SECOND};

use super::cpu::TaskLimit;

const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_EVERY: Micros = 10 * SECOND;

/// The task metadata endpoint, which ECS names in the environment of every container.
pub(super) struct TaskMetadata {
    url: String,
    /// `None` inside if the task has no limit.
    limit: Arc<OnceLock<Option<TaskLimit>>>,
    asked_at: Option<Micros>,
}

impl TaskMetadata {
    pub(super) fn from_environment() -> Option<Self> {
        std::env::var("ECS_CONTAINER_METADATA_URI_V4").ok().map(|container| Self::new(&container))
    }

    fn new(container_url: &str) -> Self {
        Self { url: format!("{container_url}/task"), limit: Arc::default(), asked_at: None }
    }

    /// The limit, once it is known. Until then this asks for it on another thread, so that no caller waits.
    pub(super) fn limit(&mut self, now: Micros) -> Option<TaskLimit> {
        if self.limit.get().is_none() && self.asked_at.is_none_or(|at| now.abs_diff(at) >= RETRY_EVERY) {
            let is_first = self.asked_at.replace(now).is_none();
            let (url, limit) = (self.url.clone(), self.limit.clone());
            let _ = std::thread::Builder::new().name("weirgate-ecs".into()).spawn(move || match fetch(&url) {
                Ok(found) => drop(limit.set(found)),
                Err(error) if is_first => tracing::warn!("cannot read the ECS task's CPU limit yet: {error}"),
                Err(_) => {}
            });
        }
        *self.limit.get()?
    }
}

fn fetch(url: &str) -> Result<Option<TaskLimit>, Box<dyn std::error::Error>> {
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT)).build().new_agent();
    let task: serde_json::Value = serde_json::from_str(&agent.get(url).call()?.into_body().read_to_string()?)?;
    let cores = task["Limits"]["CPU"].as_f64().filter(|cores| *cores > 0.0);
    Ok(cores.map(|cores| TaskLimit { cores, has_own_host: task["LaunchType"] == "FARGATE" }))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    /// What is read from an endpoint on loopback that answers once with `task`.
    fn limit_of(task: &str) -> Option<TaskLimit> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut metadata = TaskMetadata::new(&format!("http://{}/v4/f00", listener.local_addr().unwrap()));
        assert_eq!(metadata.limit(0), None);
        let (mut socket, _) = listener.accept().unwrap();
        let lines = BufReader::new(&socket).lines().map(Result::unwrap);
        assert_eq!(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()[0], "GET /v4/f00/task HTTP/1.1");
        write!(socket, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{task}", task.len()).unwrap();
        metadata.limit.wait();
        metadata.limit(0)
    }

    #[test]
    fn the_limit_is_the_tasks_and_not_a_containers_share() {
        let fargate = r#"{"Limits": {"CPU": 0.25}, "LaunchType": "FARGATE", "Containers": [{"Limits": {"CPU": 2}}]}"#;
        assert_eq!(limit_of(fargate), Some(TaskLimit { cores: 0.25, has_own_host: true }));
        let ec2 = r#"{"Limits": {"CPU": 2, "Memory": 512}, "LaunchType": "EC2"}"#;
        assert_eq!(limit_of(ec2), Some(TaskLimit { cores: 2.0, has_own_host: false }));
        assert_eq!(limit_of(r#"{"LaunchType": "EC2", "Containers": [{"Limits": {"CPU": 512}}]}"#), None);
    }
}
