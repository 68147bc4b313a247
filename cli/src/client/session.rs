//! Runs scripts over a connection that it renews as tokens expire and workers go away.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use dorsal_crds::model::{Moment, Share, SubtaskCounts};
use dorsal_protocol::flight::{AS_OF_HEADER, PARALLELISM_HEADER, PRIORITY_HEADER, QUERY_ID_HEADER};
use dorsal_sql::only_reads;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::connection::NothingRan;
use super::{Answer, Cancelled, Connection, ConnectionLost, Patience, SHORTEST_TOKEN, TargetArgs};
use crate::output;

const RETRIES: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct SessionArgs {
    /// From 0 to 9; higher goes first [default: 4, or your cap if that is lower]
    #[arg(long, value_parser = clap::value_parser!(u8).range(wide(Share::PRIORITIES)))]
    priority: Option<u8>,
    /// Threads on each worker, from 1 to 1024 [default: 2, or your cap]
    #[arg(long, value_name = "THREADS")]
    #[arg(value_parser = clap::value_parser!(u16).range(wide(Share::PARALLELISMS)))]
    parallelism: Option<u16>,
    #[command(flatten)]
    target: TargetArgs,
}

fn wide<T: Into<i64>>(range: RangeInclusive<T>) -> RangeInclusive<i64> {
    let (low, high) = range.into_inner();
    low.into()..=high.into()
}

pub struct Session {
    args: SessionArgs,
    as_of: Option<Moment>,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    open: Option<(Connection, Instant, Patience)>,
    /// The pod that last failed a call.
    suspect: Option<String>,
}

/// The connection on which a script is running, and the script's tag on that worker.
type Whereabouts = watch::Sender<Option<(Connection, Bytes)>>;

impl Session {
    pub fn new(args: SessionArgs) -> Self {
        Self { args, as_of: None, link: Mutex::default() }
    }

    /// Makes its scripts read every table as it was then.
    pub fn reading_as_of(self, as_of: Option<Moment>) -> Self {
        Self { as_of, ..self }
    }

    /// Runs the script and passes its rows to `read`. Meanwhile it calls `show` a few times a second.
    ///
    /// `stop` cancels the script. A write whose commit is already under way still succeeds, so only the return value
    /// says whether the script was cancelled.
    pub async fn run_until<T, F>(
        &self,
        script: &str,
        stop: &CancellationToken,
        show: impl Fn(SubtaskCounts),
        read: impl FnOnce(Answer) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let whereabouts = Whereabouts::default();
        let ended = tokio::select! {
            biased;
            () = cancel(script, stop, &whereabouts) => Err(Cancelled("cancelled".into()).into()),
            ended = async { read(self.start(script, &whereabouts).await?).await } => ended,
            never = follow(&whereabouts, show) => match never {},
        };
        if ended.is_err() {
            // The fault may be the worker's or the token's, so the next script starts afresh.
            self.link.lock().await.open = None;
        }
        ended.map_err(|error| match error.is::<ConnectionLost>() && !only_reads(script) {
            true => anyhow!("{error}; see system.commits before you run it again, as it may have written"),
            false => error,
        })
    }

    /// The whole of a small result.
    pub async fn texts(&self, script: &str) -> Result<Vec<Vec<Option<String>>>> {
        let read = |answer: Answer| async move {
            let batches = answer.batches.and_then(|batch| async move { output::texts(&batch) });
            batches.try_concat().await
        };
        self.run_until(script, &CancellationToken::new(), drop, read).await
    }

    /// Starts the script and waits for its first rows. Until then, a failure is retried on another worker if the retry
    /// cannot write twice.
    async fn start(&self, script: &str, whereabouts: &Whereabouts) -> Result<Answer> {
        let (is_safe, id, mut tries) = (only_reads(script), Uuid::new_v4(), 0);
        loop {
            let mut connection = self.connect(if is_safe { Patience::Short } else { Patience::Long }).await?;
            connection.set_header(QUERY_ID_HEADER, id)?;
            let started = async {
                let (ticket, tag) = connection.ticket(script.into()).await?;
                whereabouts.send_replace(Some((connection.clone(), tag)));
                let Answer { schema, mut batches } = connection.fetch(ticket).await?;
                let first = batches.try_next().await?;
                anyhow::Ok(Answer { schema, batches: stream::iter(first.map(Ok)).chain(batches).boxed() })
            };
            match started.await {
                Err(error)
                    if tries < RETRIES
                        && (error.is::<NothingRan>() || is_safe && error.is::<ConnectionLost>()) =>
                {
                    self.abandon(connection).await;
                    sleep(RETRY_PAUSE * tries).await;
                    tries += 1;
                }
                ended => return ended,
            }
        }
    }

    /// Makes the next call open a new connection, to another worker than this one's if there is one.
    pub(super) async fn abandon(&self, connection: Connection) {
        *self.link.lock().await = Link { open: None, suspect: connection.pod };
    }

    pub(super) async fn connect(&self, patience: Patience) -> Result<Connection> {
        let mut link = self.link.lock().await;
        if let Some((connection, opened, had)) = &link.open
            && opened.elapsed() < SHORTEST_TOKEN / 2
            && *had == patience
        {
            return Ok(connection.clone());
        }
        let mut connection = self.args.target.connect_with(patience, link.suspect.as_deref()).await?;
        if let Some(priority) = self.args.priority {
            connection.set_header(PRIORITY_HEADER, priority)?;
        }
        if let Some(parallelism) = self.args.parallelism {
            connection.set_header(PARALLELISM_HEADER, parallelism)?;
        }
        if let Some(moment) = &self.as_of {
            connection.set_header(AS_OF_HEADER, moment.as_written())?;
        }
        link.open = Some((connection.clone(), Instant::now(), patience));
        Ok(connection)
    }
}

/// Cancels the script once `stop` fires. Returns only if the script cannot write or has not been sent. Otherwise the
/// caller must wait for the worker to say how the script ended.
async fn cancel(script: &str, stop: &CancellationToken, whereabouts: &Whereabouts) {
    stop.cancelled().await;
    let (writes, known) = (!only_reads(script), || whereabouts.borrow().clone());
    while writes && let Some((mut connection, tag)) = known() {
        // The worker refuses while the job has yet to start, and once it has ended.
        let _ = connection.cancel(&String::from_utf8_lossy(&tag)).await;
        sleep(PROGRESS_INTERVAL).await;
    }
}

async fn follow(whereabouts: &Whereabouts, show: impl Fn(SubtaskCounts)) -> std::convert::Infallible {
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let known = whereabouts.borrow().clone();
        if let Some((mut connection, tag)) = known
            && let Some(subtasks) = connection.progress(tag).await
        {
            show(subtasks);
        }
    }
}
