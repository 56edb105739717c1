//! Real Redis servers.

use std::ops::Deref;
use std::process::Command;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Port, Process, wait_until};

/// A server on a free loopback port, which keeps nothing on disk unless told to: `Redis::start().url()`.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    program: &'static str,
    options: Vec<String>,
    port: Port,
    folder: TempDir,
}

impl Redis {
    /// Starts `redis-server`, and waits until it is ready.
    #[track_caller]
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// With more options for `redis-server`, such as `["--requirepass", "secret"]`.
    #[track_caller]
    pub fn with(options: &[&str]) -> Self {
        Self::launch("redis-server", "", options)
    }

    /// Starts `valkey-server`, and waits until it is ready.
    #[track_caller]
    pub fn valkey() -> Self {
        Self::launch("valkey-server", "", &[])
    }

    #[track_caller]
    fn launch(program: &'static str, config: &str, options: &[&str]) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().expect("a folder for Redis"));
        std::fs::write(folder.path().join("redis.conf"), config).expect("Redis's configuration");
        let defaults =
            ["redis.conf", "--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()].map(String::from);
        let options: Vec<String> = defaults.into_iter().chain(options.iter().map(|&option| option.into())).collect();
        Self { process: spawn(program, &options, &folder), program, options, port, folder }
    }

    /// Starts a replica, and waits until it follows `primary`.
    #[track_caller]
    pub fn replica_of(primary: &Self) -> Self {
        primary.ask(&["config", "set", "repl-diskless-sync-delay", "0"]);
        let replica = Self::with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
        wait_until("the replica to connect", || replica.ask(&["info", "replication"]).contains("link_status:up"));
        replica
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The URL to give as `store`.
    pub fn url(&self) -> String {
        format!("redis://{}", self.port.address())
    }

    /// Runs a command, and returns what `redis-cli` prints.
    #[track_caller]
    pub fn ask(&self, command: &[&str]) -> String {
        let output = Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(command).output();
        String::from_utf8_lossy(&output.expect("redis-cli runs").stdout).trim().into()
    }

    /// How many times the server has run a script.
    pub fn script_calls(&self) -> usize {
        let stats = self.ask(&["info", "commandstats"]);
        let scripts = stats.lines().filter(|line| line.starts_with("cmdstat_eval"));
        scripts
            .map(|line| {
                line.split(['=', ',']).nth(1).and_then(|calls| calls.parse::<usize>().ok()).expect("a count of calls")
            })
            .sum()
    }

    /// Makes the server stop answering, while its connections stay open.
    pub fn freeze(&self) {
        self.process.signal("STOP");
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.process.signal("CONT");
    }

    /// Ends the server as `kill -9` does.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it again on the same port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.program, &self.options, &self.folder);
    }
}

#[track_caller]
fn spawn(program: &str, options: &[String], folder: &TempDir) -> Process {
    let mut process = Process::spawn(Command::new(program).args(options).current_dir(folder));
    let is_ready = |log: &str| log.contains("Sentinel ID is") || log.to_lowercase().contains("ready to accept");
    process.wait_for("Redis to start", |process| is_ready(&process.log()).then_some(()));
    process
}

fn addresses(servers: &[Redis]) -> String {
    servers.iter().map(|server| server.port.address().to_string()).collect::<Vec<_>>().join(",")
}

/// A primary named `main`, its replica, and three Sentinels.
#[derive(Debug)]
pub struct SentinelGroup {
    /// The first primary, then its replica.
    pub servers: [Redis; 2],
    /// Any two of them can start a failover.
    pub sentinels: [Redis; 3],
}

impl SentinelGroup {
    /// Starts all five, and waits until the Sentinels know each other and the replica.
    #[track_caller]
    pub fn start() -> Self {
        let primary = Redis::start();
        let replica = Redis::replica_of(&primary);
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main 1500\n\
             sentinel failover-timeout main 3000\n",
            primary.port
        );
        let sentinels = [(); 3].map(|()| Redis::launch("redis-server", &config, &["--sentinel"]));
        for sentinel in &sentinels {
            let knows_all = |about: String| about.contains("num-slaves\n1") && about.contains("num-other-sentinels\n2");
            wait_until("the Sentinels to meet", || knows_all(sentinel.ask(&["sentinel", "master", "main"])));
        }
        Self { servers: [primary, replica], sentinels }
    }

    /// The URL to give as `store`.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", addresses(&self.sentinels))
    }

    /// Which of the servers the last Sentinel takes to be the primary.
    pub fn primary(&self) -> usize {
        let address = self.sentinels[2].ask(&["sentinel", "get-master-addr-by-name", "main"]);
        usize::from(address.ends_with(&self.servers[1].port.to_string()))
    }
}

/// A cluster of three primaries, each with a third of the slots.
#[derive(Debug)]
pub struct Cluster(pub Vec<Redis>);

impl Cluster {
    /// Starts the nodes, and waits until each knows the owner of every slot.
    #[track_caller]
    pub fn start() -> Self {
        let cluster = Self((0..3).map(|_| Self::node()).collect());
        for (index, node) in cluster.iter().enumerate() {
            let (first, last) = (index * 16384 / 3, (index + 1) * 16384 / 3 - 1);
            node.ask(&["cluster", "set-config-epoch", &(index + 1).to_string()]);
            node.ask(&["cluster", "addslotsrange", &first.to_string(), &last.to_string()]);
        }
        cluster.iter().for_each(|node| cluster.introduce(node));
        cluster.wait_until_formed();
        cluster
    }

    /// A cluster is slow to form, so tests that run at the same time share one. Each needs a `store_prefix` of its own.
    #[track_caller]
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *shared = Arc::downgrade(&cluster);
        cluster
    }

    fn node() -> Redis {
        let options = ["--cluster-require-full-coverage", "no", "--repl-diskless-sync-delay", "0"];
        Redis::with(&[&["--cluster-enabled", "yes"], &options[..]].concat())
    }

    fn introduce(&self, node: &Redis) {
        self.iter().for_each(|other| drop(node.ask(&["cluster", "meet", "127.0.0.1", &other.port.to_string()])));
    }

    #[track_caller]
    fn wait_until_formed(&self) {
        let is_formed = |about: String| about.contains("cluster_state:ok") && about.contains("slots_assigned:16384");
        wait_until("the cluster to form", || self.iter().all(|node| is_formed(node.ask(&["cluster", "info"]))));
    }

    /// Adds a replica of one node, at the end.
    #[track_caller]
    pub fn replicate(&mut self, primary: usize) {
        let (replica, id) = (Self::node(), self[primary].ask(&["cluster", "myid"]));
        self.introduce(&replica);
        wait_until("the replica to join", || replica.ask(&["cluster", "replicate", &id]) == "OK");
        wait_until("the replica to connect", || replica.ask(&["info", "replication"]).contains("link_status:up"));
        self.0.push(replica);
        self.wait_until_formed();
    }

    /// The URL to give as `store`.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", addresses(self))
    }
}

impl Deref for Cluster {
    type Target = [Redis];

    fn deref(&self) -> &[Redis] {
        &self.0
    }
}
