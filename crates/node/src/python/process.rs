//! One process of the runner, which has a job's code. `runner/dorsal_runner` describes the messages.
//!
//! Every method must be polled on the job's threads. Dropping it kills the process.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::python::PythonFunction;
use dorsal_exec::spill::Resources;
use dorsal_model::{Checksum, JobId};
use dorsal_runtime::{JobThreads, Platform, occupy};
use dorsal_telemetry::{Scrape, zeroed};
use dorsal_vector::ipc;
use futures::{Stream, TryStreamExt};
use prometheus::{IntCounterVec, Opts};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::program::Program;

const MAX_VALUE_BYTES: usize = 256 << 20;

/// What map and reduce have made, as only the runner can read it.
pub(crate) struct Values {
    pub bytes: Bytes,
    _memory: MemoryReservation,
}

/// How a request to a process ended.
#[derive(Clone, Copy)]
enum PythonCall {
    Returned,
    Raised,
    Crashed,
    OutOfMemory,
    RunnerLost,
}

const CALL_OUTCOMES: [&str; 5] = ["Returned", "Raised", "Crashed", "OutOfMemory", "RunnerLost"];

/// The way to the runner: a program beside the worker, which starts a process for each request.
#[derive(Clone)]
pub(crate) struct PythonRunner {
    socket: Option<PathBuf>,
    platform: Arc<dyn Platform>,
    calls: IntCounterVec,
}

impl PythonRunner {
    pub fn new(socket: Option<PathBuf>, platform: Arc<dyn Platform>) -> prometheus::Result<Self> {
        let options = Opts::new(
            "dorsal_python_calls_total",
            "Calls to the Python of mapReduce Jobs and of SQL functions, by how they ended.",
        );
        Ok(Self {
            socket,
            platform,
            calls: zeroed(IntCounterVec::new(options, &["outcome"])?, &[&CALL_OUTCOMES])?,
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.socket.is_some()
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        scrape.add(&self.calls)
    }

    fn count(&self, outcome: PythonCall) {
        self.calls.with_label_values(&[CALL_OUTCOMES[outcome as usize]]).inc();
    }
}

pub(crate) struct Process {
    runner: PythonRunner,
    resources: Resources,
    data: UnixStream,
    control: OwnedWriteHalf,
    /// Passes on what it prints, and then gives why it ended.
    listener: AbortOnDropHandle<Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum News {
    Printed(String),
    Crashed(String),
    OutOfMemory(String),
    Stopped(String),
}

impl Process {
    /// Runs the top level of a mapReduce's code.
    pub async fn start(
        runner: PythonRunner,
        job: &JobThreads,
        program: &Program,
        print: impl Fn(String) + Send + 'static,
    ) -> Result<Self> {
        let process = Self::fork(runner, &job.id, &job.resources, print).await?;
        process.loaded(b'L', serde_json::json!(program).to_string().as_bytes()).await
    }

    /// Runs the top level of a function's code. What it prints is dropped.
    pub async fn define(
        runner: PythonRunner,
        job: &JobId,
        resources: &Resources,
        function: &PythonFunction,
    ) -> Result<Self> {
        let PythonFunction { name, python, takes_groups, .. } = function;
        let order = serde_json::json!({"name": name, "python": python, "takesGroups": takes_groups});
        let result = Schema::new(vec![Field::new(order.to_string(), function.result_type().clone(), true)]);
        Self::fork(runner, job, resources, drop).await?.loaded(b'U', &ipc::encode(&result, &[])?).await
    }

    async fn fork(
        runner: PythonRunner,
        job: &JobId,
        resources: &Resources,
        print: impl Fn(String) + Send + 'static,
    ) -> Result<Self> {
        let own = runner.platform.unique().simple();
        let id = format!("{}{own}", Checksum::of(job.0.as_bytes()));
        let (news, control) = connect(&runner, 'C', &id).await?.into_split();
        let listener = AbortOnDropHandle::new(Handle::current().spawn(listen(news, print)));
        let data = connect(&runner, 'D', &id).await?;
        Ok(Self { runner, resources: resources.clone(), data, control, listener })
    }

    async fn loaded(mut self, kind: u8, code: &[u8]) -> Result<Self> {
        match self.ask(kind, code).await {
            Ok(_) => Ok(self),
            Err(failure) => self.end_with(Err(failure)).await,
        }
    }

    /// Calls the function that was defined, on each row or group of `arguments`.
    pub async fn call(&mut self, arguments: RecordBatch) -> Result<Vec<RecordBatch>> {
        let results = self.ask(b'C', &ipc::encode(&arguments.schema(), &[arguments])?).await?;
        Ok(decoded(results.bytes)?.1)
    }

    /// Calls initial, and gives the value for the first round.
    pub async fn initial(&mut self) -> Result<Arc<str>> {
        Ok(String::from_utf8_lossy(&self.ask(b'I', &[]).await?.bytes).into())
    }

    /// Makes the round's value from those that the process holds. Gives it, unless done says that it is the last.
    pub async fn end_round(&mut self) -> Result<Option<Arc<str>>> {
        let value = self.ask(b'N', &[]).await?.bytes;
        Ok((!value.is_empty()).then(|| String::from_utf8_lossy(&value).into()))
    }

    /// Calls map with all the rows, of which there must be a batch, and holds on to its value.
    /// `number` is the value's place among the job's.
    pub async fn map(
        &mut self,
        number: usize,
        columns: &[String],
        mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<()> {
        while let Some(batch) = rows.try_next().await? {
            let fields = batch.schema_ref().fields().iter().zip(columns);
            let fields: Vec<_> =
                fields.map(|(field, name)| Field::new(name, field.data_type().clone(), true)).collect();
            let encoded = ipc::encode(&Schema::new(fields), &[batch])?;
            let sent =
                occupy(send(&mut self.data, b'R', &encoded), |run| set_running(&self.control, run)).await;
            self.unless_ended(sent).await?;
        }
        self.ask(b'M', number.to_string().as_bytes()).await.map(drop)
    }

    /// Takes all the values that the process holds.
    pub async fn take(&mut self) -> Result<Values> {
        self.ask(b'T', &[]).await
    }

    /// Combines another process's values with its own.
    pub async fn add(&mut self, values: &[u8]) -> Result<()> {
        self.ask(b'A', values).await.map(drop)
    }

    /// Gives the Job's result. The process must have a value, or have ended a round.
    pub async fn finish(&mut self) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        decoded(self.ask(b'F', &[]).await?.bytes)
    }

    /// Passes on `outcome`, once the process is dead and all that it printed has been heard.
    pub async fn end_with<T>(mut self, outcome: Result<T>) -> Result<T> {
        if self.control.shutdown().await.is_ok() && !self.listener.is_finished() {
            let _ = self.listener.await;
        }
        outcome
    }

    async fn ask(&mut self, kind: u8, payload: &[u8]) -> Result<Values> {
        let (data, memory) = (&mut self.data, self.resources.reserve("a value of Python's"));
        let exchange = async {
            send(data, kind, payload).await?;
            let (outcome, length) = (data.read_u8().await?, data.read_u64_le().await? as usize);
            if let Err(failure) = make_room(&memory, length) {
                return Ok(Err(failure));
            }
            let mut reply = vec![0; length];
            data.read_exact(&mut reply).await?;
            Ok(match outcome {
                b'D' => Ok(reply),
                // Its traceback may quote rows.
                b'O' => Err(FailureKind::OutOfMemory
                    .because(String::from_utf8_lossy(&reply))
                    .summarised("its Python ran out of memory".into())),
                _ => Err(FailureKind::Python.because(String::from_utf8_lossy(&reply))),
            })
        };
        let answer = occupy(exchange, |run| set_running(&self.control, run)).await;
        let answer = self.unless_ended(answer).await?;
        self.runner.count(if answer.is_ok() { PythonCall::Returned } else { PythonCall::Raised });
        Ok(Values { bytes: answer?.into(), _memory: memory })
    }

    /// If the connection broke, the supervisor tells why.
    async fn unless_ended<T>(&mut self, exchanged: io::Result<T>) -> Result<T> {
        if let Ok(answer) = exchanged {
            return Ok(answer);
        }
        // A process that is dying, or that has only closed its connection, must get to its end.
        set_running(&self.control, true);
        let heard = tokio::time::timeout(std::time::Duration::from_secs(5), &mut self.listener).await;
        let closed = || FailureKind::Python.because("the Python process closed its connection to the worker");
        let cause = heard.ok().and_then(Result::ok).unwrap_or_else(closed);
        self.runner.count(match cause.kind {
            FailureKind::OutOfMemory => PythonCall::OutOfMemory,
            FailureKind::Unavailable | FailureKind::RunnerLost => PythonCall::RunnerLost,
            _ => PythonCall::Crashed,
        });
        Err(cause)
    }
}

fn decoded(rows: Bytes) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    ipc::decode(rows).map_err(|cause| {
        FailureKind::Python.because(format!("cannot read what the Python has returned: {cause}"))
    })
}

async fn connect(runner: &PythonRunner, role: char, id: &str) -> Result<UnixStream> {
    let socket = runner.socket.as_ref();
    let socket = socket.ok_or_else(|| FailureKind::Unavailable.because("it has no Python runner yet"))?;
    let greeted = async {
        let mut connection = UnixStream::connect(socket).await?;
        connection.write_all(format!("{role}{id}").as_bytes()).await.map(|()| connection)
    };
    greeted.await.map_err(|cause| {
        FailureKind::Unavailable.because(format!(
            "its Python runner does not answer ({cause}); in a cluster, see the logs of its container python"
        ))
    })
}

/// If the supervisor is gone or hangs, the data connection or the listener finds that out.
fn set_running(control: &OwnedWriteHalf, is_running: bool) {
    let _ = control.try_write(if is_running { b"R" } else { b"P" });
}

async fn send(data: &mut UnixStream, kind: u8, payload: &[u8]) -> io::Result<()> {
    data.write_all(&[&[kind][..], &(payload.len() as u64).to_le_bytes()].concat()).await?;
    data.write_all(payload).await
}

fn make_room(memory: &MemoryReservation, bytes: usize) -> Result<()> {
    match bytes <= MAX_VALUE_BYTES {
        true => Ok(memory.try_grow(bytes)?),
        false => Err(FailureKind::Python.because(format!(
            "the values of one worker, and the final one, may have {} MiB at most; reduce more, or read less at once",
            MAX_VALUE_BYTES >> 20
        ))),
    }
}

async fn listen(news: OwnedReadHalf, print: impl Fn(String)) -> Failure {
    let mut lines = BufReader::new(news).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match serde_json::from_str(&line) {
            Ok(News::Printed(text)) => print(text),
            Ok(News::Crashed(how)) => {
                return FailureKind::Python.because(format!("the Python process {how}"));
            }
            Ok(News::OutOfMemory(how)) => {
                return FailureKind::OutOfMemory.because(format!(
                    "its Python was killed for holding {how}. Read fewer columns, lower the Job's \
                     parallelism, or raise the pool's python.resources"
                ));
            }
            Ok(News::Stopped(why)) => {
                return FailureKind::Unavailable.because(format!("the Python process was stopped, as {why}"));
            }
            Err(_) => break,
        }
    }
    FailureKind::RunnerLost.because("its Python runner died")
}
