//! A machine with a disk, on which one worker process after another lives and dies.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use dorsal_model::WorkerId;
use dorsal_node::{Config, Node};
use dorsal_runtime::Platform;
use dorsal_storage::{LogRetention, Volume};
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::disk::{Disk, Mount};
use crate::world::{World, all_tables};

/// Short, so that a run sees checkpoints made, old records dropped and snapshots adopted.
const HISTORY: LogRetention = LogRetention { checkpoint_interval: 4, records: 8 };

/// The pool's machines, by index.
#[derive(Clone, Default)]
pub struct Hosts(Arc<Mutex<BTreeMap<usize, Arc<Host>>>>);

pub struct Host {
    pub index: usize,
    pub disk: Mutex<Arc<Mutex<Disk>>>,
    pub cut_until: Mutex<Instant>,
    pub off_until: Mutex<Instant>,
    life: Mutex<Weak<Life>>,
    removed: CancellationToken,
}

/// What one process has of its machine.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    pub hosts: Hosts,
    pub host: Arc<Host>,
    pub death: CancellationToken,
    pub frozen_until: Arc<Mutex<Instant>>,
}

pub struct Life {
    pub process: Process,
    pub node: Node,
}

impl Hosts {
    pub fn start_if_missing(&self, world: &Arc<World>, index: usize) {
        self.0.lock().entry(index).or_insert_with(|| Host::start(world, self, index));
    }

    pub fn remove(&self, host: &Host) {
        host.removed.cancel();
        self.0.lock().remove(&host.index);
    }

    pub fn get(&self, index: usize) -> Option<Arc<Host>> {
        self.0.lock().get(&index).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Host>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn lives(&self) -> Vec<Arc<Life>> {
        self.0.lock().values().filter_map(|host| host.life()).collect()
    }
}

impl Host {
    fn start(world: &Arc<World>, hosts: &Hosts, index: usize) -> Arc<Self> {
        let (disk, life, removed) = Default::default();
        let host = Arc::new(Self {
            index,
            disk,
            cut_until: Instant::now().into(),
            off_until: Instant::now().into(),
            life,
            removed,
        });
        world.spawn(host.clone().keep_running(world.clone(), hosts.clone()));
        host
    }

    pub fn name(&self) -> String {
        format!("worker-{}", self.index)
    }

    pub fn life(&self) -> Option<Arc<Life>> {
        self.life.lock().upgrade().filter(|life| !life.process.death.is_cancelled())
    }

    pub fn is_cut(&self) -> bool {
        Instant::now() < *self.cut_until.lock()
    }

    pub fn kill(&self) {
        self.life().inspect(|life| life.process.death.cancel());
    }

    pub fn wipe(&self) {
        self.kill();
        *self.disk.lock() = Arc::default();
    }

    async fn keep_running(self: Arc<Self>, world: Arc<World>, hosts: Hosts) {
        while !self.removed.is_cancelled() {
            let (death, frozen_until) = (self.removed.child_token(), Arc::new(Instant::now().into()));
            let (process, disk) = (
                Process {
                    world: world.clone(),
                    hosts: hosts.clone(),
                    host: self.clone(),
                    death,
                    frozen_until,
                },
                self.disk.lock().clone(),
            );
            match process.boot(disk.clone()) {
                Ok(node) => {
                    let life = Arc::new(Life { process: process.clone(), node });
                    *self.life.lock() = Arc::downgrade(&life);
                    process.death.run_until_cancelled(life.follow_placement()).await;
                }
                Err(_) if process.death.is_cancelled() => {}
                Err(cause) => world.require(Err(cause.context(format!("{} cannot start", self.name())))),
            }
            if world.chance(0.7) {
                disk.lock().lose_power(&mut world.dice.lock());
                world.tell("power cuts", self.name());
            } else {
                world.tell("processes killed", self.name());
            }
            let off_until = *self.off_until.lock();
            sleep_until(off_until.max(Instant::now() + world.millis(1..2000))).await;
        }
    }
}

impl Life {
    /// As a watch would, each worker hears of a change after a delay of its own.
    async fn follow_placement(&self) {
        let (world, mut known) = (&self.process.world, None);
        loop {
            let placement =
                world.placement.lock().clone().filter(|placement| known != Some(placement.generation));
            world.pause(if world.is_stormy() { 50..3000 } else { 100..500 }).await;
            self.process.thawed().await;
            if let Some(placement) = placement.filter(|_| !self.process.host.is_cut()) {
                known = Some(placement.generation);
                world.require(self.node.set_placement(placement).map_err(Into::into));
            }
        }
    }
}

impl Process {
    fn boot(&self, disk: Arc<Mutex<Disk>>) -> anyhow::Result<Node> {
        let mount = Mount::new(disk, self.world.scratch.clone(), self.death.clone());
        let volume = Volume::on(Arc::new(mount), WorkerId(self.unique().to_string()), HISTORY)?;
        // A short settle time makes compaction race with the clients and the faults.
        let (settle, process) = (Duration::from_secs(2), Arc::new(self.clone()));
        let (platform, network) = (process.clone(), process);
        let config = Config {
            settle,
            timeline_page_marks: 16,
            // Even the few rows of these tables go through exchanges.
            exchange_rows: 1,
            platform,
            network,
            ..Config::new(self.host.name(), 2, 1 << 28)
        };
        let node = Node::start(config, Arc::new(volume), Arc::new(self.clone()))?;
        node.declare(all_tables(&self.world.table), []);
        Ok(node)
    }

    /// Waits while the process is frozen, and for ever if it is dead, so that it has no visible effect meanwhile.
    pub async fn thawed(&self) {
        let until = *self.frozen_until.lock();
        if Instant::now() < until {
            sleep_until(until).await;
        }
        if self.death.is_cancelled() {
            std::future::pending().await
        }
    }
}

impl Platform for Process {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    fn unique(&self) -> Uuid {
        Uuid::from_u128(self.world.dice.lock().u128(..))
    }

    fn block(&self, io: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        // As on a real thread, the IO continues even if its caller stops waiting.
        let (process, (done, ended)) = (self.clone(), tokio::sync::oneshot::channel());
        self.world.spawn(async move {
            let is_slow = process.world.mishap();
            process.world.pause(if is_slow { 100..2000 } else { 0..5 }).await;
            process.thawed().await;
            io();
            let _ = done.send(());
        });
        ended.map(drop).boxed()
    }

    fn has_threads(&self) -> bool {
        false
    }
}
