//! The pool's head in memory, with the faults that an API server can show.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dorsal_cluster::{HeadStore, HeadVersion};
use dorsal_error::{Failure, FailureKind};
use dorsal_model::Head;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// What happens to one swap.
pub enum SwapFault {
    /// It lands, and its caller gets an error.
    LoseAnswer,
    LoseRequest,
    /// It waits until the sender is dropped, as if its caller were frozen.
    HoldRequest(oneshot::Receiver<()>),
    /// It lands, and its caller never hears.
    HoldAnswer,
}

#[derive(Clone, Default)]
pub struct SharedHead(pub Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub head: Head,
    pub down: bool,
    pub least_interval: Duration,
    pub reads: usize,
    pub swaps: usize,
    /// For the next swaps, one each.
    pub faults: VecDeque<SwapFault>,
    version: u64,
}

impl SharedHead {
    pub fn inject(&self, fault: SwapFault) {
        self.0.lock().faults.push_back(fault);
    }

    /// Freezes the next swap until the returned sender is dropped.
    pub fn hold_next_swap(&self) -> oneshot::Sender<()> {
        let (release, held) = oneshot::channel();
        self.inject(SwapFault::HoldRequest(held));
        release
    }

    pub async fn until_faults_are_used(&self) {
        super::eventually(async || self.0.lock().faults.is_empty().then_some(())).await;
    }

    fn land(&self, version: &HeadVersion, head: Head) -> Result<bool, Failure> {
        let mut state = self.0.lock();
        if state.down {
            return Err(no_answer());
        }
        let unchanged = version.0 == state.version.to_string();
        if unchanged {
            (state.head, state.version, state.swaps) = (head, state.version + 1, state.swaps + 1);
        }
        Ok(unchanged)
    }
}

fn no_answer() -> Failure {
    FailureKind::Unavailable.because("the head does not answer")
}

#[async_trait]
impl HeadStore for SharedHead {
    fn least_interval(&self) -> Duration {
        self.0.lock().least_interval
    }

    async fn read(&self) -> Result<(Head, HeadVersion), Failure> {
        let mut state = self.0.lock();
        state.reads += 1;
        if state.down { Err(no_answer()) } else { Ok((state.head, HeadVersion(state.version.to_string()))) }
    }

    async fn swap(&self, version: &HeadVersion, head: Head) -> Result<bool, Failure> {
        let fault = self.0.lock().faults.pop_front();
        match fault {
            None => self.land(version, head),
            Some(SwapFault::LoseRequest) => Err(no_answer()),
            Some(SwapFault::LoseAnswer) => self.land(version, head).and(Err(no_answer())),
            Some(SwapFault::HoldRequest(held)) => {
                held.await.unwrap_err();
                self.land(version, head)
            }
            Some(SwapFault::HoldAnswer) => {
                self.land(version, head)?;
                std::future::pending().await
            }
        }
    }
}
