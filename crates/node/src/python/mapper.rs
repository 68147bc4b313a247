//! Runs a worker's subtasks of a mapReduce, and combines their values before any leaves the worker.
//!
//! Each of the job's threads gets a process, which takes one subtask after another.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use dorsal_cluster::{Call, Message, Replies, Router, Traffic};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_runtime::{Usage, relay};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use super::process::{Process, PythonRunner};
use super::program::{Program, keep_printed};
use crate::subtask::{Fragment, QueuedSubtask, SHARE_RECHECK, SubtaskGroup, SubtaskRunner, Subtasks};

/// Runs subtasks as [`RunSubtasks`](crate::subtask::RunSubtasks) does, and gives their rows to the program's `map`.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunMap {
    pub program: Arc<Program>,
    pub subtasks: Subtasks,
    /// Each subtask's position in the whole job.
    pub numbers: Vec<usize>,
}

impl Call for RunMap {
    type Reply = MapReply;
    const METHOD: &'static str = "RunMap";
    const TRAFFIC: Traffic = Traffic::Subtasks;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum MapReply {
    Printed(String),
    /// The subtask at this position in the call has ended. Unless it failed, its value is among those that come at the end.
    Mapped(usize, Option<Failure>),
    /// The payload has the values, or is empty if no subtask had rows.
    End(Usage),
}

pub(crate) struct MapRunner {
    subtasks: Arc<SubtaskRunner>,
    python: PythonRunner,
}

impl MapRunner {
    pub fn new(subtasks: Arc<SubtaskRunner>, python: PythonRunner, router: &Router) -> Arc<Self> {
        let runner = Arc::new(Self { subtasks, python });
        router.streaming(&runner, |runner, request: Message<RunMap>| async move {
            Ok(runner.map(request.body, Fragment::decode(request.payload)?))
        });
        runner
    }

    fn map(&self, task: RunMap, fragment: Fragment) -> Replies<RunMap> {
        let ((group, unstarted), python) =
            (self.subtasks.accept(task.subtasks, fragment), self.python.clone());
        let messages = relay(|replies| async move {
            let (program, numbers, unstarted) = (task.program, task.numbers, Mutex::new(unstarted));
            let mapper = Arc::new(Mapper {
                group,
                python,
                program,
                numbers,
                unstarted,
                printed: Arc::default(),
                replies,
            });
            let values = tokio::select! {
                values = mapper.map_all() => values,
                () = mapper.keep_telling_printed() => return Ok(()),
            };
            mapper.tell_printed().await;
            let values = values?;
            mapper.tell(MapReply::End(mapper.group.job.take_usage()), values).await;
            Ok(())
        });
        messages.boxed()
    }
}

struct Mapper {
    group: Arc<SubtaskGroup>,
    python: PythonRunner,
    program: Arc<Program>,
    numbers: Vec<usize>,
    unstarted: Mutex<VecDeque<QueuedSubtask>>,
    printed: Arc<(Mutex<String>, Notify)>,
    replies: mpsc::Sender<Message<MapReply>>,
}

impl Mapper {
    async fn map_all(self: &Arc<Self>) -> Result<Bytes> {
        let (job, mut running, mut idle) = (&self.group.job, FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < job.width()
                && let Some(next) = { self.unstarted.lock().pop_front() }
            {
                let (mapper, process) = (self.clone(), idle.pop());
                running.push(job.run(async move { mapper.map_one(process, next).await }));
            }
            match timeout(SHARE_RECHECK, running.next()).await {
                Ok(Some(process)) => idle.extend(process?),
                Ok(None) => return job.run(combine(idle)).await,
                Err(_) => {}
            }
        }
    }

    /// Gives the process back, or the one that it had to start.
    async fn map_one(&self, mut process: Option<Process>, subtask: QueuedSubtask) -> Result<Option<Process>> {
        let at = subtask.position;
        let failure = match self.group.clone().execute(subtask).await {
            Ok(output) => {
                if output.rows() > 0 {
                    let mut called = match process {
                        Some(process) => process,
                        None => self.start().await?,
                    };
                    if let Err(failure) =
                        called.map(self.numbers[at], &self.program.columns, output.into_batches()).await
                    {
                        return called.end_with(Err(failure)).await;
                    }
                    process = Some(called);
                }
                None
            }
            Err(failure) if failure.is_local_to_replica() || failure.kind == FailureKind::OutputLost => {
                Some(failure)
            }
            Err(failure) => return Err(failure),
        };
        self.tell(MapReply::Mapped(at, failure), Bytes::new()).await;
        Ok(process)
    }

    async fn start(&self) -> Result<Process> {
        let printed = self.printed.clone();
        let print = move |text: String| {
            keep_printed(&mut printed.0.lock(), &text);
            printed.1.notify_one();
        };
        Process::start(self.python.clone(), &self.group.job, &self.program, print).await
    }

    async fn keep_telling_printed(&self) {
        loop {
            self.printed.1.notified().await;
            self.tell_printed().await;
        }
    }

    /// The text is taken only once there is room, so that none is lost if this is dropped.
    async fn tell_printed(&self) {
        if let Ok(room) = self.replies.reserve().await {
            room.send(Message::new(
                MapReply::Printed(std::mem::take(&mut self.printed.0.lock())),
                Bytes::new(),
            ));
        }
    }

    async fn tell(&self, reply: MapReply, payload: Bytes) {
        // If the coordinator has gone, all of this is being dropped.
        let _ = self.replies.send(Message::new(reply, payload)).await;
    }
}

async fn combine(mut processes: Vec<Process>) -> Result<Bytes> {
    let Some(mut first) = processes.pop() else { return Ok(Bytes::new()) };
    let combined = async {
        for mut other in processes {
            let values = other.take().await;
            first.add(&other.end_with(values).await?.bytes).await?;
        }
        Ok(first.take().await?.bytes)
    };
    let combined = combined.await;
    first.end_with(combined).await
}
