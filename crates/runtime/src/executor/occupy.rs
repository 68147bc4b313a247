//! Lends a job's slices to work that another process does.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::thread::Thread;

use dorsal_error::Result;
use dorsal_exec::pace;

/// Keeps the thread while `answer` is awaited, a slice at a time. `set_running` is told when each
/// slice begins and ends, so that the other process works only while the job holds a thread.
pub async fn occupy<T>(answer: impl Future<Output = T>, set_running: impl Fn(bool)) -> T {
    let mut answer = pin!(answer);
    let slice = |context: &mut Context<'_>| {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        set_running(true);
        let poll = loop {
            match (answer.as_mut().poll(&mut Context::from_waker(&waker)), pace::time_left()) {
                (Poll::Pending, left) if !left.is_zero() => thread::park_timeout(left),
                (poll, _) => break poll,
            }
        };
        set_running(false);
        if poll.is_pending() {
            context.waker().wake_by_ref();
        }
        poll
    };
    poll_fn(slice).await
}

/// Runs `work` for code that cannot await. Between the job's slices it [pauses](pace::pause), and it fails once the job is stopped.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut work, waker) = (pin!(work), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(pace::time_left());
        pace::pause()?;
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
