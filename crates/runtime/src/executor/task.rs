//! Turns a future into work for the executor's threads.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::thread;
use std::time::Instant;

use async_task::FallibleTask;
use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion::error::Result as SqlResult;
use datafusion::execution::memory_pool::MemoryPool;
use dorsal_error::{FailureKind, Result};
use dorsal_exec::pace::{self, RunningJob};
use dorsal_exec::python::Interpreter;
use futures::future::BoxFuture;
use futures::{FutureExt, future};
use parking_lot::Mutex;
use tracing::{Instrument, Span};

use super::usage::Usage;
use super::{Executor, JobThreads, threads};

thread_local! {
    /// The job whose slice this thread is running, and when the slice began.
    static RUNNING: RefCell<Option<(Arc<JobThreads>, Instant)>> = const { RefCell::new(None) };
}

fn meter_slice() {
    if let Some((job, start)) = RUNNING.take() {
        let cpu = start.elapsed();
        job.meter.add(Usage { cpu, longest_slice: cpu, ..Usage::default() });
    }
}

/// One future of a job, as the code that it runs sees it.
struct Subtask {
    job: Arc<JobThreads>,
    is_dropped: Arc<AtomicBool>,
}

impl RunningJob for Subtask {
    fn wait_for_next_slice(&self) -> SqlResult<Instant> {
        meter_slice();
        let deadline = self.job.executor.pause(self.job.key, &self.is_dropped);
        RUNNING.set(Some((self.job.clone(), Instant::now())));
        deadline.ok_or_else(|| FailureKind::Cancelled.because("the job has been stopped").into())
    }

    fn memory(&self) -> &Arc<dyn MemoryPool> {
        &self.job.resources.memory
    }

    fn allocated_bytes(&self) -> isize {
        threads::allocated_bytes()
    }

    fn interpreter(&self) -> Option<Arc<dyn Interpreter>> {
        self.job.interpreter()
    }
}

impl JobThreads {
    /// Starts `work` on the job's share of the threads. Dropping the future stops it.
    /// A panic fails this work alone.
    pub fn run<T, F>(self: &Arc<Self>, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (task, account) = (self.spawn(work), self.account.clone());
        async move {
            tokio::select! {
                biased;
                verdict = account.until_stopped() => Err(verdict),
                ended = task => match ended {
                    Some(Ok(result)) => result,
                    Some(Err(panic)) => Err(FailureKind::Internal.because(format!("panic: {}", describe(&*panic)))),
                    None => Err(FailureKind::Unavailable.because("the worker is stopping")),
                },
            }
        }
    }

    fn spawn<T: Send + 'static>(self: &Arc<Self>, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let (is_dropped, span) = (Arc::<AtomicBool>::default(), Span::current());
        let subtask = Arc::new(Subtask { job: self.clone(), is_dropped: is_dropped.clone() });
        let metered = async move {
            let mut work = pin!(AssertUnwindSafe(work.instrument(span)).catch_unwind());
            let slices = future::poll_fn(|context| {
                RUNNING.set(Some((subtask.job.clone(), Instant::now())));
                let poll = pace::on_behalf_of(subtask.clone(), || work.as_mut().poll(context));
                meter_slice();
                poll
            });
            slices.await
        };
        let work = Arc::new(Mutex::new(Some(metered.boxed())));
        let polled = work.clone();
        let slice = move |context: &mut Context<'_>| {
            let mut work = polled.lock();
            let poll = work.as_mut().map_or(Poll::Pending, |work| work.poll_unpin(context));
            work.take_if(|_| poll.is_ready());
            poll
        };
        let (executor, key, started) = (self.executor.clone(), self.key, AtomicBool::new(false));
        let enqueue = move |subtask| executor.enqueue(key, subtask, started.swap(true, Ordering::Relaxed));
        let (subtask, task) = async_task::spawn(future::poll_fn(slice), enqueue);
        subtask.schedule();
        Task { output: Some(task.fallible()), work, is_dropped, executor: self.executor.clone() }
    }
}

/// Gives `None` if the executor stops first.
struct Task<T: 'static> {
    output: Option<FallibleTask<thread::Result<T>>>,
    /// Kept apart from the queued subtask, so that stopping it need not wait for the job's turn.
    work: Arc<Mutex<Option<BoxFuture<'static, thread::Result<T>>>>>,
    is_dropped: Arc<AtomicBool>,
    executor: Arc<Executor>,
}

impl<T> Future for Task<T> {
    type Output = Option<thread::Result<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.output.as_mut().map_or(Poll::Pending, |output| output.poll_unpin(context))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        // First, so that if a slice holds the lock, its own thread drops the work when it ends.
        self.output = None;
        self.is_dropped.store(true, Ordering::Relaxed);
        match self.work.try_lock().map(|mut work| work.take()) {
            Some(work) => work.into_iter().for_each(|work| self.executor.abandon(Box::new(work.map(drop)))),
            None => self.executor.state.lock().polls.wake_paused(),
        }
    }
}

fn describe(panic: &dyn Any) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// Some of DataFusion's operators spawn Tokio tasks. This moves their work back onto the job's
/// threads, so that it neither escapes the scheduler nor holds up the network.
pub(super) fn keep_children_scheduled() {
    // It is set once for the process, so for a second node it is there already.
    let _ = set_join_set_tracer(&Tracer);
}

struct Tracer;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for Tracer {
    fn trace_future(&self, child: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        let Some((job, _)) = RUNNING.with_borrow(Clone::clone) else { return child };
        let child = job.spawn(child);
        Box::pin(async move {
            match child.await {
                Some(ended) => ended.unwrap_or_else(|panic| resume_unwind(panic)),
                // The executor has stopped, and the parent is being dropped too.
                None => future::pending().await,
            }
        })
    }

    fn trace_block(&self, io: Box<dyn FnOnce() -> Output + Send>) -> Box<dyn FnOnce() -> Output + Send> {
        io
    }
}
