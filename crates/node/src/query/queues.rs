//! Makes a user's queries wait while that user has as many running as they may, in the whole pool.
//!
//! Every worker has queues, and all use those of the first live member. A query keeps its place for as long as its call
//! to that member lasts, so a coordinator that dies frees its places. If the first member changes, the queries that are
//! running then no longer count, and the waiting queries ask again.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use dorsal_cluster::{Call, Membership, Message, Replies, Router};
use dorsal_error::Result;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::sleep;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Queue {
    pub user: String,
    /// Queries of the system tables have a queue of their own, so that a user can always see and cancel the others.
    pub describes_pool: bool,
}

/// Takes a place in a queue, until the call ends. The query may run once fewer than `limit` are ahead of it.
#[derive(Serialize, Deserialize)]
struct JoinQueue {
    queue: Queue,
    limit: u32,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Standing {
    Waiting,
    Admitted,
}

impl Call for JoinQueue {
    type Reply = Standing;
    const METHOD: &'static str = "JoinQueue";
}

/// The tickets of each queue's running and waiting queries, in the order of their arrival.
type Tickets = HashMap<Queue, Vec<u64>>;

pub(crate) struct QueryQueues {
    membership: Arc<Membership>,
    tickets: watch::Sender<Tickets>,
    next_ticket: AtomicU64,
}

/// Leaves the queue when it is dropped.
struct Ticket {
    queue: Queue,
    number: u64,
    all: watch::Sender<Tickets>,
}

impl Ticket {
    fn is_among_first(&self, count: u32, all: &Tickets) -> bool {
        all[&self.queue].iter().take(count as usize).any(|&number| number == self.number)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.all.send_modify(|all| {
            all.entry(self.queue.clone()).or_default().retain(|&number| number != self.number);
            all.retain(|_, numbers| !numbers.is_empty());
        });
    }
}

impl QueryQueues {
    pub fn new(membership: Arc<Membership>, router: &Router) -> Arc<Self> {
        let queues =
            Arc::new(Self { membership, tickets: watch::Sender::default(), next_ticket: AtomicU64::new(0) });
        router.streaming(&queues, |queues, request: Message<JoinQueue>| async move {
            Ok(queues.serve(request.body))
        });
        queues
    }

    fn serve(&self, JoinQueue { queue, limit }: JoinQueue) -> Replies<JoinQueue> {
        let number = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        self.tickets.send_modify(|all| all.entry(queue.clone()).or_default().push(number));
        let ticket = Ticket { queue, number, all: self.tickets.clone() };
        let waiting = (!ticket.is_among_first(limit, &self.tickets.borrow())).then_some(Standing::Waiting);
        let admitted = stream::unfold((ticket, false), move |(ticket, is_admitted)| async move {
            if is_admitted {
                std::future::pending::<()>().await;
            }
            ticket.all.subscribe().wait_for(|all| ticket.is_among_first(limit, all)).await.ok()?;
            Some((Standing::Admitted, (ticket, true)))
        });
        stream::iter(waiting).chain(admitted).map(|standing| Ok(standing.into())).boxed()
    }

    /// Returns once the query may run. It counts as running until the returned value is dropped.
    pub(super) async fn wait_for_place(
        &self,
        queue: Queue,
        limit: u32,
        on_waiting: impl Fn(),
    ) -> Result<Box<dyn Send>> {
        let request = JoinQueue { queue, limit };
        loop {
            if let Some(first) = self.membership.pool()?.members.iter().find(|peer| peer.is_live()) {
                let mut call = self.membership.call(first, &request, Bytes::new());
                while let Some(Ok(reply)) = call.next().await {
                    if reply.body == Standing::Admitted {
                        return Ok(Box::new(call));
                    }
                    on_waiting();
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
