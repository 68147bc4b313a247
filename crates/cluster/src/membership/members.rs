//! Keeps the current [`Pool`], and makes calls to its members.

use std::sync::Arc;

use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Duty, Placement, WorkerId};
use dorsal_storage::Volume;
use dorsal_telemetry::{Scrape, zeroed};
use dorsal_tls::Certificates;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use prometheus::{IntCounterVec, Opts};
use tokio::sync::watch;

use super::peer::Peer;
use super::pool::Pool;
use crate::rpc::{Call, Frame, Message, Network, Replies, Router, Traffic};

pub struct Membership {
    volume: Arc<Volume>,
    router: Arc<Router>,
    network: Arc<dyn Network>,
    certificates: Certificates,
    /// `None` while the placement does not list this worker.
    pool: watch::Sender<Option<Arc<Pool>>>,
    traffic_bytes: IntCounterVec,
}

impl Membership {
    pub fn new(
        volume: Arc<Volume>,
        router: Arc<Router>,
        network: Arc<dyn Network>,
        certificates: Certificates,
    ) -> prometheus::Result<Arc<Self>> {
        let options = Opts::new(
            "dorsal_peer_bytes_total",
            "Bytes of this worker's calls to others, and of their answers.",
        );
        let traffic_bytes = zeroed(IntCounterVec::new(options, &["purpose"])?, &[&Traffic::NAMES])?;
        Ok(Arc::new(Self {
            volume,
            router,
            network,
            certificates,
            pool: watch::Sender::new(None),
            traffic_bytes,
        }))
    }

    pub fn own_id(&self) -> WorkerId {
        self.volume.id.clone()
    }

    pub fn pool(&self) -> Result<Arc<Pool>> {
        let pool = self.pool.borrow().clone();
        pool.ok_or_else(|| FailureKind::Unavailable.because("this worker is not placed in its pool"))
    }

    /// Changes with each placement.
    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Pool>>> {
        self.pool.subscribe()
    }

    pub fn check_is_staying(&self) -> Result<()> {
        match self.pool().is_ok_and(|pool| pool.is_leaving()) {
            true => Err(FailureKind::Unavailable.because("it is leaving the pool")),
            false => Ok(()),
        }
    }

    /// Running calls to a member that has moved or been withdrawn fail at once.
    pub fn set_placement(&self, placement: Placement) -> Result<()> {
        if !placement.is_valid() {
            return Err(
                FailureKind::Invalid.because("the placement has no slots, or names a worker that it lacks")
            );
        }
        let mut outcome = Ok(());
        self.pool.send_modify(|pool| {
            outcome = self.next_pool(pool.as_deref(), placement).map(|next| *pool = next)
        });
        outcome
    }

    fn next_pool(&self, before: Option<&Pool>, placement: Placement) -> Result<Option<Arc<Pool>>> {
        let known = before.map_or(&[][..], |pool| &pool.members);
        let members =
            placement.members.iter().map(|member| match known.iter().find(|peer| peer.reaches(member)) {
                Some(unchanged) => Ok(unchanged.clone()),
                None if member.id == self.volume.id => Ok(Arc::new(Peer::new(member, None))),
                None => Ok(Arc::new(Peer::new(
                    member,
                    Some(self.network.connect(member, self.certificates.clone())?),
                ))),
            });
        let members: Vec<_> = members.collect::<Result<_>>()?;
        let gone = known.iter().filter(|peer| !members.iter().any(|kept| Arc::ptr_eq(kept, peer)));
        gone.filter(|peer| !peer.is_local()).for_each(|peer| peer.withdraw());

        let Some(duty) = placement.member(&self.volume.id).map(|member| member.duty) else { return Ok(None) };
        let since = before.and_then(|pool| pool.leaving_since).unwrap_or(self.volume.log.head().sequence);
        Ok(Some(Arc::new(Pool {
            placement,
            members,
            duty,
            leaving_since: (duty == Duty::Leaving).then_some(since),
        })))
    }

    /// Nothing is sent until the replies are polled. An error's message begins with the peer's name.
    pub fn call<C: Call>(&self, peer: &Peer, call: &C, payload: Bytes) -> Replies<C> {
        let traffic = self.traffic_bytes.with_label_values(&[C::TRAFFIC.name()]);
        let (frames, name) =
            (peer.send(Frame::request(&peer.id, call, payload), &self.router, traffic), peer.name.clone());
        let named = move |failure: Failure| Failure { message: format!("{name}: {failure}"), ..failure };
        frames.map(|frame| frame?.decode()).map_err(named).boxed()
    }

    /// For a call that has one reply.
    pub async fn ask<C: Call>(&self, peer: &Peer, call: &C, payload: Bytes) -> Result<Message<C::Reply>> {
        // Read to the end, since dropping a call early resets its stream.
        let mut replies: Vec<_> = self.call(peer, call, payload).try_collect().await?;
        replies.pop().ok_or_else(|| FailureKind::Unavailable.because(format!("{}: no answer", peer.name)))
    }

    /// Gives every member, this worker included, with its reply or with `None` if it gave none.
    pub async fn ask_all<C: Call>(&self, call: &C) -> Result<Vec<(Arc<Peer>, Option<C::Reply>)>> {
        let pool = self.pool()?;
        let replies = pool.members.iter().map(|peer| async move {
            let reply = if peer.is_live() { self.ask(peer, call, Bytes::new()).await.ok() } else { None };
            (peer.clone(), reply.map(|reply| reply.body))
        });
        Ok(join_all(replies).await)
    }

    /// Whether any member answers yes.
    pub async fn ask_any<C: Call<Reply = bool>>(&self, call: &C) -> Result<bool> {
        Ok(self.ask_all(call).await?.iter().any(|(_, reply)| *reply == Some(true)))
    }

    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        scrape.add(&self.traffic_bytes)
    }
}
