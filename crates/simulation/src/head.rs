//! Simulates the head in the API server: one register, whose swaps may land long after their callers gave up.

use std::time::Duration;

use async_trait::async_trait;
use dorsal_cluster::{HeadStore, HeadVersion};
use dorsal_error::Failure;
use dorsal_model::Head;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::host::Process;
use crate::network::broken;
use crate::world::Register;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Swaps are rare compared with heartbeats, so the simulation fails them more often than other messages.
const UNANSWERED_IN_A_STORM: f64 = 0.1;

impl Process {
    async fn call<T: Send + 'static>(
        &self,
        is_swap: bool,
        act: impl FnOnce(&mut Register) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.thawed().await;
        let (Self { world, host, .. }, (answer, answered)) = (self.clone(), oneshot::channel());
        let is_slow = is_swap && world.is_stormy() && world.chance(UNANSWERED_IN_A_STORM);
        self.world.spawn(async move {
            if is_slow {
                world.pause(0..20_000).await;
            }
            if world.carry(&[&host]).await {
                let outcome = act(&mut world.head.lock());
                if !is_slow && world.carry(&[&host]).await {
                    let _ = answer.send(outcome);
                }
            }
        });
        let outcome = timeout(CALL_TIMEOUT, answered).await.ok().and_then(Result::ok);
        if is_swap && outcome.is_none() {
            self.world.count("swaps unanswered");
        }
        self.thawed().await;
        outcome.ok_or_else(broken)
    }
}

#[async_trait]
impl HeadStore for Process {
    fn least_interval(&self) -> Duration {
        Duration::from_millis(50)
    }

    async fn read(&self) -> Result<(Head, HeadVersion), Failure> {
        self.call(false, |register| (register.head, HeadVersion(register.swaps.to_string()))).await
    }

    async fn swap(&self, version: &HeadVersion, head: Head) -> Result<bool, Failure> {
        let version = version.clone();
        let swap = move |register: &mut Register| {
            let is_unchanged = version.0 == register.swaps.to_string();
            if is_unchanged {
                *register = Register { head, swaps: register.swaps + 1 };
            }
            is_unchanged
        };
        self.call(true, swap).await
    }
}
