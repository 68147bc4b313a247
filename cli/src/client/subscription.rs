//! Follows a table's changes across lost workers and expired tokens, and gives each change once.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use arrow::array::RecordBatch;
use dorsal_protocol::{FeedItem, WatchOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::connection::NothingRan;
use super::{Connection, ConnectionLost, Patience, Session};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
/// Rows are held back until their position comes, so that a lost connection repeats none. A larger change is passed on in
/// parts.
const MOST_HELD_BYTES: usize = 64 << 20;

type Items = BoxStream<'static, Result<FeedItem>>;

pub struct Subscription<'a> {
    session: &'a Session,
    /// Its `from` is the last position that has come.
    options: WatchOptions,
    open: Option<(Connection, Items)>,
    has_begun: bool,
    /// Whether rows from after the last position have been passed on.
    is_partial: bool,
}

impl<'a> Subscription<'a> {
    pub fn new(session: &'a Session, options: WatchOptions) -> Self {
        Self { session, options, open: None, has_begun: false, is_partial: false }
    }

    /// Where to resume after the rows that [`Self::next`] has given. `None` if those end within a commit.
    pub fn position(&self) -> Option<&str> {
        self.options.from.as_deref().filter(|_| !self.is_partial)
    }

    /// The rows up to the next position, of which there may be none.
    pub async fn next(&mut self) -> Result<Vec<RecordBatch>> {
        let mut failing_since = None;
        loop {
            let error = match self.read().await {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            let was_open = self.open.is_some();
            if let Some((connection, _)) = self.open.take() {
                self.session.abandon(connection).await;
            }
            let may_pass = !was_open || error.is::<ConnectionLost>() || error.is::<NothingRan>();
            let is_over = failing_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER;
            if !may_pass || !self.has_begun || self.is_partial || is_over {
                return Err(error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn read(&mut self) -> Result<Vec<RecordBatch>> {
        let (_, items) = match &mut self.open {
            Some(open) => open,
            closed => {
                let connection = self.session.connect(Patience::Long).await?;
                let (mut calling, options) = (connection.clone(), self.options.clone());
                let items = stream::once(async move { calling.watch(&options).await }).try_flatten();
                closed.insert((connection, items.boxed()))
            }
        };
        let (mut held, mut bytes) = (Vec::new(), 0);
        while bytes < MOST_HELD_BYTES {
            match items.try_next().await? {
                Some(FeedItem::Rows(rows)) => {
                    bytes += rows.get_array_memory_size();
                    held.push(rows);
                }
                Some(FeedItem::Position(position)) => {
                    (self.options.from, self.options.snapshot) = (Some(position), false);
                    (self.has_begun, self.is_partial) = (true, false);
                    return Ok(held);
                }
                None => bail!("the worker ended the subscription; is it Dorsal?"),
            }
        }
        self.is_partial = true;
        Ok(held)
    }
}
