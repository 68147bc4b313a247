//! Lets workers append their records one after another, in the order in which they asked.
//!
//! If several workers race for one head, all but one sync a record and call the API server for nothing. Turns only
//! save that work. The swap still decides, so a worker that gets no turn goes ahead without one.
//!
//! Turns also pace the swaps. The busier the pool, the more commits then share each record.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dorsal_error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::calls::TakeTurn;
use crate::membership::Membership;
use crate::rpc::{Message, Replies};

/// How long a worker that stalls in its turn may hold up another's record.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// After a rest, this many turns need not wait.
const BURST: u32 = 10;

/// A turn lasts as long as the call that asked for it, and so ends if its holder dies.
pub(super) struct Turn {
    _call: Replies<TakeTurn>,
}

/// Every worker has a queue, and all use that of the first live member.
pub(super) struct TurnQueue {
    /// The earliest start of the next turn. A turn holds the lock.
    next: Arc<Mutex<Instant>>,
    interval: Duration,
}

impl TurnQueue {
    pub fn new(interval: Duration) -> Self {
        Self { next: Arc::new(Mutex::new(Instant::now())), interval }
    }

    /// Replies when all earlier turns have ended. This turn ends when the replies are dropped.
    pub async fn give_turn(self: Arc<Self>, _: Message<TakeTurn>) -> Result<Replies<TakeTurn>> {
        let mut turn = self.next.clone().lock_owned().await;
        let now = Instant::now();
        if *turn > now {
            sleep_until(*turn).await;
        }
        *turn = now.checked_sub(self.interval * BURST).unwrap_or(now).max(*turn) + self.interval;
        let replies = stream::iter([Ok(().into())]).chain(stream::pending());
        Ok(replies
            .inspect(move |_| {
                let _turn = &turn;
            })
            .boxed())
    }
}

pub(super) async fn wait_for_turn(membership: &Membership, interval: Duration) -> Option<Turn> {
    let pool = membership.pool().ok()?;
    let mut call = membership.call(pool.members.iter().find(|peer| peer.is_live())?, &TakeTurn, Bytes::new());
    timeout(LONGEST_WAIT + interval * pool.members.len() as u32, call.try_next()).await.ok()?.ok()?;
    Some(Turn { _call: call })
}
