//! Load as CPU use, from Linux's `/proc` and cgroup files.

use std::path::{Path, PathBuf};

use crate::Micros;

/// Time spent busy, and time that could have been, in any one unit.
#[derive(Clone, Copy)]
struct Times {
    busy: f64,
    possible: f64,
}

/// A limit that no visible cgroup shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TaskLimit {
    pub cores: f64,
    /// Whether all that runs on the host counts against it. If not, only this container's use can be seen.
    pub has_own_host: bool,
}

/// The busier of the host and this process's cgroup.
pub(super) struct Cpu {
    root: PathBuf,
    host: Option<Times>,
    /// When the cgroup was read, and the microseconds that it had used.
    cgroup: Option<(Micros, f64)>,
    average: f64,
    warned: bool,
}

impl Cpu {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, host: None, cgroup: None, average: 0.0, warned: false }
    }

    /// Reads the use since the last call, and blends it with `kept` of the average so far.
    pub(super) fn average(&mut self, now: Micros, kept: f64, task: Option<TaskLimit>) -> f64 {
        let (host, cgroup) = (
            self.host_share(task.filter(|task| task.has_own_host).map(|task| task.cores)),
            self.cgroup_share(now, task.map(|task| task.cores)),
        );
        if self.host.is_none() && self.cgroup.is_none() && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!("cannot read CPU use, which needs Linux: set `load_source` to `upstream` or `reported`");
        }
        if let Some(share) = host.into_iter().chain(cgroup).reduce(f64::max) {
            self.average = self.average * kept + share.clamp(0.0, 1.0) * (1.0 - kept);
        }
        self.average
    }

    fn host_share(&mut self, limit: Option<f64>) -> Option<f64> {
        let stat = read(&self.root, "proc/stat")?;
        // user, nice, system, idle, iowait, irq, softirq and steal.
        let ticks: Vec<f64> = numbers(stat.lines().next()?).take(8).collect();
        let possible: f64 = ticks.iter().sum();
        let times = Times { busy: possible - ticks.get(3..5)?.iter().sum::<f64>(), possible };
        let before = self.host.replace(times).filter(|before| before.possible < times.possible)?;
        let cores = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count() as f64;
        let scale = limit.map_or(1.0, |limit| (cores / limit).max(1.0));
        Some(scale * (times.busy - before.busy) / (times.possible - before.possible))
    }

    /// The quota is read each time, because a container can be resized while it runs.
    fn cgroup_share(&mut self, now: Micros, limit: Option<f64>) -> Option<f64> {
        let (used, cores) = self.tightest_cgroup(limit)?;
        let (then, before) = self.cgroup.replace((now, used)).filter(|(then, _)| *then < now)?;
        Some((used - before) / (now - then) as f64 / cores)
    }

    /// The microseconds used and cores allowed, in whichever of this process's cgroup and its parents has fewest.
    /// `limit` counts as a quota on the innermost.
    fn tightest_cgroup(&self, limit: Option<f64>) -> Option<(f64, f64)> {
        let (memberships, mount) = (read(&self.root, "proc/self/cgroup")?, self.root.join("sys/fs/cgroup"));
        let path_in = |controller: &str| {
            let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(|name| name == controller))?;
            Some(Path::new(path.trim_start_matches('/')))
        };
        let levels: Vec<(f64, Option<f64>)> = match path_in("cpu") {
            Some(path) => path.ancestors().filter_map(|group| version_1(&mount, group)).collect(),
            None => path_in("")?.ancestors().filter_map(|group| version_2(&mount.join(group))).collect(),
        };
        let limited = levels.first().and_then(|(used, _)| Some((*used, limit?)));
        let quotas = limited.into_iter().chain(levels.into_iter().filter_map(|(used, cores)| Some((used, cores?))));
        // Of equals the outermost, whose use includes that of the others.
        quotas.rev().min_by(|one, other| one.1.total_cmp(&other.1))
    }
}

fn version_1(mount: &Path, group: &Path) -> Option<(f64, Option<f64>)> {
    let number = |controller: &str, file: &str| numbers(&read(&mount.join(controller).join(group), file)?).next();
    let quota = number("cpu", "cpu.cfs_quota_us").filter(|quota| *quota > 0.0);
    let cores = quota.and_then(|quota| Some(quota / number("cpu", "cpu.cfs_period_us")?));
    Some((number("cpuacct", "cpuacct.usage")? / 1_000.0, cores))
}

fn version_2(group: &Path) -> Option<(f64, Option<f64>)> {
    let quota = read(group, "cpu.max").and_then(|text| match numbers(&text).collect::<Vec<_>>()[..] {
        [quota, period] => Some(quota / period),
        _ => None,
    });
    let pinned = read(group, "cpuset.cpus.effective").map(|list| count_cores(&list));
    let cores = quota.into_iter().chain(pinned).filter(|cores| *cores > 0.0).reduce(f64::min);
    let stat = read(group, "cpu.stat")?;
    Some((numbers(stat.lines().find(|line| line.starts_with("usage_usec"))?).next()?, cores))
}

/// Counts a list such as `0-3,8`.
fn count_cores(list: &str) -> f64 {
    let count = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
    };
    list.trim().split(',').filter_map(count).sum()
}

fn read(folder: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(file)).ok()
}

fn numbers(text: &str) -> impl Iterator<Item = f64> {
    text.split_ascii_whitespace().filter_map(|word| word.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(before: &[(&str, &str)], after: &[(&str, &str)]) -> f64 {
        share_of_task(None, before, after)
    }

    /// The share in one second, between the files `before` and the changes `after`.
    fn share_of_task(task: Option<TaskLimit>, before: &[(&str, &str)], after: &[(&str, &str)]) -> f64 {
        let root = tempfile::tempdir().unwrap();
        let mut cpu = Cpu::new(root.path().into());
        let mut read_at = |now, files: &[(&str, &str)]| {
            for (name, text) in files {
                let path = root.path().join(name);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
            cpu.average(now, 0.0, task)
        };
        assert_eq!(read_at(0, before), 0.0);
        read_at(1_000_000, after)
    }

    const HOST: (&str, &str) = ("proc/stat", "cpu  100 0 100 700 100 0 0 0 50 0\ncpu0 1 1 1 1 1\n");
    const QUARTER_BUSY: (&str, &str) = ("proc/stat", "cpu  120 0 105 770 105 0 0 0 70 0\n");

    #[test]
    fn the_host_is_busy_unless_idle_or_waiting_for_a_disk() {
        assert_eq!(share(&[HOST], &[QUARTER_BUSY]), 0.25);
    }

    #[test]
    fn a_quota_on_a_parent_cgroup_counts() {
        let before = [
            HOST,
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/app/cpuset.cpus.effective", "0-7\n"),
            ("sys/fs/cgroup/pod/app/cpu.stat", "usage_usec 0\n"),
            ("sys/fs/cgroup/pod/cpu.max", "50000 100000\n"),
            ("sys/fs/cgroup/pod/cpu.stat", "usage_usec 1000\nuser_usec 7\n"),
        ];
        assert_eq!(share(&before, &[QUARTER_BUSY, ("sys/fs/cgroup/pod/cpu.stat", "usage_usec 401000\n")]), 0.8);
        assert_eq!(share(&before, &[QUARTER_BUSY]), 0.25);
    }

    #[test]
    fn a_container_pinned_to_some_cores_has_only_those() {
        let before = [
            ("proc/self/cgroup", "0::/\n"),
            ("sys/fs/cgroup/cpuset.cpus.effective", "0-2,8\n"),
            ("sys/fs/cgroup/cpu.stat", "usage_usec 0\n"),
        ];
        assert_eq!(share(&before, &[("sys/fs/cgroup/cpu.stat", "usage_usec 3000000\n")]), 0.75);
    }

    #[test]
    fn a_version_1_container_sees_its_cgroup_at_the_mount() {
        let before = [
            ("proc/self/cgroup", "3:cpuset:/docker/f00\n2:cpu,cpuacct:/docker/f00\n0::/\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
            ("sys/fs/cgroup/cpuacct/cpuacct.usage", "0\n"),
        ];
        assert_eq!(share(&before, &[("sys/fs/cgroup/cpuacct/cpuacct.usage", "1000000000\n")]), 0.5);
    }

    #[test]
    fn an_ecs_container_is_measured_against_its_tasks_limit() {
        let task = Some(TaskLimit { cores: 0.5, has_own_host: false });
        let before = [
            ("proc/self/cgroup", "0::/\n"),
            ("sys/fs/cgroup/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/cpuset.cpus.effective", "0-15\n"),
            ("sys/fs/cgroup/cpu.stat", "usage_usec 0\n"),
        ];
        assert_eq!(share_of_task(task, &before, &[("sys/fs/cgroup/cpu.stat", "usage_usec 400000\n")]), 0.8);
        let usage = "sys/fs/cgroup/cpuacct/cpuacct.usage";
        let before = [
            ("proc/self/cgroup", "2:cpu,cpuacct:/ecs/task/f00\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"),
            (usage, "0\n"),
        ];
        assert_eq!(share_of_task(task, &before, &[(usage, "450000000\n")]), 0.9);
    }

    #[test]
    fn on_fargate_every_container_of_the_task_counts() {
        let task = Some(TaskLimit { cores: 1.0, has_own_host: true });
        let after = ("proc/stat", "cpu  120 0 105 770 105 0 0 0 70 0\ncpu0 1\ncpu1 1\nintr 5\n");
        assert_eq!(share_of_task(task, &[HOST], &[after]), 0.5);
    }

    #[test]
    fn a_system_without_these_files_has_no_load() {
        assert_eq!(share(&[], &[]), 0.0);
    }
}
