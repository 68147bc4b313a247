//! A pool of real nodes. The test plays the operator and the API server.

mod client;
mod head;
mod link;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dorsal_error::{Failure, FailureKind};
use dorsal_frontend::Directory;
use dorsal_model::{JobId, Keep, Key, Member, Placement, Share, Table, UserLimits, Work};
use dorsal_node::{Config, JobAttempt, JobOrder, Node};
use dorsal_protocol::{Caller, Right};
use dorsal_storage::Volume;
use dorsal_tls::Tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub use self::client::{Client, lines, outline};
pub use self::head::{SharedHead, SwapFault};
pub use self::link::Link;

pub const SERVER_NAME: &str = "pool.test";

pub const ENDLESS: &str = "SELECT sum(value % 7) FROM range(0, 9000000000000000)";

pub struct Pool {
    pub head: SharedHead,
    pub tls: Tls,
    pub workers: Vec<Worker>,
    pub placement: Placement,
    pub configure: Box<dyn Fn(&mut Config) + Send + Sync>,
    tables: Vec<Table>,
}

pub struct Worker {
    process: Option<Process>,
    pub folder: TempDir,
    /// What its peers' calls go through.
    pub link: Link,
}

/// A node on a runtime of its own, so that dropping it ends all that it does, as a crash would.
struct Process {
    node: Arc<Node>,
    sql: SocketAddr,
    runtime: Option<Runtime>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

impl Pool {
    pub async fn start(size: usize, tables: Vec<Table>) -> Self {
        Self::configured(size, tables, |_| {}).await
    }

    pub async fn configured(
        size: usize,
        tables: Vec<Table>,
        configure: impl Fn(&mut Config) + Send + Sync + 'static,
    ) -> Self {
        let slots = (0..12).map(|slot| (0..size).map(|rank| (slot + rank) % size).collect()).collect();
        let placement = Placement { generation: 1, members: Vec::new(), slots };
        let mut pool = Self {
            head: SharedHead::default(),
            tls: certificate(),
            workers: Vec::new(),
            placement,
            configure: Box::new(configure),
            tables,
        };
        for at in 0..size {
            let (folder, link) = (tempfile::tempdir().unwrap(), Link::open().await);
            let id = Volume::open(folder.path()).unwrap().id;
            let member = Member::new(id, format!("worker-{at}"), link.address.to_string());
            pool.placement.members.push(member);
            pool.workers.push(Worker { process: None, folder, link });
        }
        for at in 0..size {
            pool.boot(at).await;
        }
        pool.until_all_answer().await;
        pool
    }

    /// Three workers, and `trades` with 3,000 rows in 18 partitions.
    pub async fn with_trades() -> Self {
        let pool = Self::start(3, vec![trades()]).await;
        pool.client(0).await.rows(&insert_trades(0, 3000)).await;
        pool
    }

    pub async fn boot(&mut self, at: usize) {
        let worker = &mut self.workers[at];
        // The threads of its last life may still be letting go of the folder.
        let volume = eventually(async || Volume::open(worker.folder.path()).ok()).await;
        self.placement.members[at].id = volume.id.clone();
        let name = self.placement.members[at].name.clone();
        let mut config = Config { tls: Some(self.tls.clone()), ..Config::new(name, 2, 1 << 30) };
        // Only the tests of compaction want their segments merged meanwhile.
        config.settle = Duration::from_secs(3600);
        (self.configure)(&mut config);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let head = self.head.clone();
        let started =
            runtime.spawn(async move { Node::start(config, Arc::new(volume), Arc::new(head)).unwrap() });
        let node = Arc::new(started.await.unwrap());

        let listen = async || runtime.spawn(TcpListener::bind("127.0.0.1:0")).await.unwrap().unwrap();
        let (sql, peers) = (listen().await, listen().await);
        worker.link.lead_to(Some(peers.local_addr().unwrap()));
        let (address, served) = (sql.local_addr().unwrap(), node.clone());
        runtime.spawn(async move {
            tokio::join!(
                dorsal_frontend::serve(served.backend(), served.certificates(), sql, Arc::new(Users)),
                served.serve_peers(peers)
            )
        });
        node.declare(self.tables.clone(), []);
        worker.process = Some(Process { node: node.clone(), sql: address, runtime: Some(runtime) });
        self.publish();
        node.until_serving().await;
    }

    pub fn kill(&mut self, at: usize) {
        self.workers[at].link.lead_to(None);
        self.workers[at].process = None;
    }

    pub fn wipe(&mut self, at: usize) {
        self.kill(at);
        self.workers[at].folder = tempfile::tempdir().unwrap();
    }

    /// Tells the running workers of the placement.
    pub fn publish(&self) {
        self.nodes().for_each(|node| node.set_placement(self.placement.clone()).unwrap());
    }

    pub fn apply(&mut self, tables: Vec<Table>) {
        self.nodes().for_each(|node| node.declare(tables.clone(), []));
        self.tables = tables;
    }

    pub async fn until_all_answer(&self) {
        for at in 0..self.workers.len() {
            eventually(async || self.node(at).backend().check_is_serving().ok()).await;
            self.client(at)
                .await
                .until("SELECT count(*) FROM system.workers WHERE state = 'Down'", &["0"])
                .await;
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.workers.iter().filter_map(|worker| Some(&*worker.process.as_ref()?.node))
    }

    pub fn node(&self, at: usize) -> &Node {
        &self.workers[at].process.as_ref().unwrap().node
    }

    /// The last commit that worker 0 knows of.
    pub fn sequence(&self) -> u64 {
        *self.node(0).commits().borrow()
    }

    /// The sum of the worker's series whose name and labels begin with `start`.
    pub async fn metric(&self, at: usize, start: &str) -> f64 {
        let text = self.node(at).metrics(Default::default()).await.unwrap();
        let series: Vec<_> = text.lines().filter(|line| line.starts_with(start)).collect();
        assert!(!series.is_empty(), "no {start} in\n{text}");
        series.iter().map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    /// Waits until compaction has left the table one segment for each of this many partitions.
    pub async fn until_merged(&self, partitions: usize) {
        let count = "SELECT sum(segments_added - segments_removed) FROM system.commits";
        self.client(0).await.until(count, &[&partitions.to_string()]).await;
    }

    pub fn sql_address(&self, at: usize) -> SocketAddr {
        self.workers[at].process.as_ref().unwrap().sql
    }

    pub async fn client(&self, at: usize) -> Client {
        Client::connect(self.sql_address(at), &self.tls).await
    }

    /// An attempt at the Job called `name`, coordinated by worker `at`.
    pub fn job(&self, at: usize, name: &str, sql: &str) -> JobAttempt {
        self.node(at).coordinate(order(name, sql))
    }

    pub fn files(&self, at: usize, folder: &str) -> Vec<PathBuf> {
        let entries = self.workers[at].folder.path().join(folder).read_dir().unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

pub fn order(name: &str, sql: &str) -> JobOrder {
    let (id, parameters) = (JobId(name.into()), Default::default());
    JobOrder {
        id,
        name: name.into(),
        work: Work::Sql(sql.into()),
        parameters,
        share: Share::DEFAULT,
        preview_rows: 20,
        as_of: None,
        is_suspended: false,
    }
}

/// Waits for `probe` to give a value.
pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..2400 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    panic!("it never happened");
}

/// `columns` is like `id BIGINT, name VARCHAR`.
pub fn table(name: &str, columns: &str, partition_by: Value, sort_by: &[&str]) -> Table {
    let columns = columns.split(", ").map(|column| column.split_once(' ').unwrap());
    let columns: Vec<_> =
        columns.map(|(name, kind)| json!({"name": name, "type": kind, "nullable": true})).collect();
    let definition = json!({"columns": columns, "partitionBy": partition_by, "sortBy": sort_by});
    let definition = serde_json::from_value(definition).unwrap();
    Table::new(name.into(), definition, 2)
}

/// `prices`, with the key (day, id) if there is a rule for it. It is sorted by a column outside the key.
pub fn prices(keep: Option<Keep>) -> Table {
    let key = keep.map(|keep| Key { columns: vec!["day".into(), "id".into()], keep });
    Table {
        key,
        ..table(
            "prices",
            "day BIGINT, id BIGINT, price BIGINT",
            json!([{"column": "day", "type": "Value"}]),
            &["price"],
        )
    }
}

pub const PRICES: &str = "SELECT * FROM prices ORDER BY day, id, price";

pub fn trades() -> Table {
    let levels =
        json!([{"column": "day", "type": "Value"}, {"column": "symbol", "type": "Hash", "buckets": 6}]);
    let columns =
        "id BIGINT, ts TIMESTAMP, day DATE, symbol VARCHAR, price DOUBLE, size INTEGER, flag VARCHAR";
    table("trades", columns, levels, &["symbol", "ts"])
}

/// Trades with ids in `from..to`, over three days and 41 symbols. Prices add up exactly in any order.
pub fn trade_rows(from: i64, to: i64) -> String {
    format!(
        "SELECT id, ts, CAST(ts AS DATE) AS day, 'S' || (id * 7 % 41) AS symbol, (id * 31 % 997) / 8.0 AS price,
                CAST(nullif(id % 13, 0) AS INTEGER) AS size, CASE id % 5 WHEN 0 THEN 'odd' WHEN 1 THEN 'late' END AS flag
         FROM (SELECT value AS id, CAST(to_timestamp_seconds(1709251200 + value % 3 * 86400 + value % 86000) AS TIMESTAMP) AS ts
               FROM range({from}, {to}))"
    )
}

pub fn insert_trades(from: i64, to: i64) -> String {
    format!("INSERT INTO trades {}", trade_rows(from, to))
}

/// Gives [`totals`] if every id up to some number is there once.
pub const TOTALS: &str = "SELECT count(*), count(DISTINCT id), sum(id) FROM trades";
/// Its subtasks give far more than a client that does not read can be sent.
pub const WIDE: &str = "SELECT id, repeat(symbol, 30000) FROM trades";

pub fn totals(rows: i64) -> [String; 1] {
    [format!("{rows}|{rows}|{}", rows * (rows - 1) / 2)]
}

/// A new CA, and a certificate from it.
pub fn certificate() -> Tls {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "test CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([SERVER_NAME.into()]).unwrap().signed_by(&key, &ca).unwrap();
    let (certificate, key) = (certificate.pem().into(), key.serialize_pem().into());
    Tls { ca: ca.pem().into(), certificate, key, server_name: SERVER_NAME.into() }
}

/// A token is its user's name, and a Job's name is its id.
struct Users;

#[async_trait]
impl Directory for Users {
    async fn identify(&self, token: &str) -> Result<Caller, Failure> {
        let (rights, cap): (&[Right], _) = match token {
            "owner" => (&Right::ALL, Share::MOST),
            "writer" | "student" | "hurried" => (&[Right::Read, Right::Write], Share::MOST),
            "ann" | "bob" => (&[Right::Read, Right::Write, Right::Create], Share::MOST),
            "reader" => (&[Right::Read], Share::MOST),
            "intern" => (&[Right::Read], Share { priority: 2, parallelism: 1 }),
            "visitor" => (&[], Share::MOST),
            _ => return Err(FailureKind::Unauthenticated.because("unknown token")),
        };
        let limits = match token {
            "student" => UserLimits {
                max_running_queries: Some(2),
                max_memory_bytes: Some(16 << 20),
                query_timeout: None,
            },
            "hurried" => UserLimits { query_timeout: Some(Duration::from_secs(1)), ..UserLimits::default() },
            _ => UserLimits::default(),
        };
        Ok(Caller { name: token.into(), rights: rights.iter().copied().collect(), cap, limits })
    }

    async fn job_id(&self, name: &str) -> Result<Option<JobId>, Failure> {
        Ok(Some(JobId(name.into())))
    }
}

/// The table with no history, so that a file goes as soon as nobody reads it.
pub fn forgetful(table: Table) -> Table {
    Table { history: dorsal_model::HistoryLength::NONE, ..table }
}

pub fn flip_a_byte(file: &std::path::Path) {
    let mut bytes = std::fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(file, bytes).unwrap();
}
