//! A subscription as a client gets it.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::FlightData;
use arrow_flight::utils::batches_to_flight_data;
use dorsal_error::Result;
use dorsal_protocol::{Feed, FeedItem};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until};
use tonic::Status;
use tonic::codegen::http::HeaderMap;

use super::result;
use crate::auth::{Directory, authenticate};

const RIGHTS_INTERVAL: Duration = Duration::from_secs(30);

/// A subscription has no end, so the token in its `headers` is checked again and again.
pub(super) fn messages(
    feed: Feed,
    directory: Arc<dyn Directory>,
    headers: HeaderMap,
) -> Result<BoxStream<'static, Result<FlightData, Status>>> {
    let (schema, check_time) = (result::columns(&feed.schema), Instant::now() + RIGHTS_INTERVAL);
    let header = batches_to_flight_data(&schema, [])?;
    let state = (feed.items, check_time, directory, headers);
    let items = stream::try_unfold(state, |(mut items, mut check_time, directory, headers)| async move {
        loop {
            tokio::select! {
                biased;
                () = sleep_until(check_time) => authenticate(&*directory, &headers).await?,
                item = items.try_next() => return Ok(item?.map(|item| (item, (items, check_time, directory, headers)))),
            };
            check_time = Instant::now() + RIGHTS_INTERVAL;
        }
    });
    let rest = items.map(move |item: Result<FeedItem>| encode(item?, &schema));
    let all = stream::iter([Ok(header)]).chain(rest).map_ok(|messages| stream::iter(messages).map(Ok));
    Ok(all.map_err(Status::from).try_flatten().boxed())
}

fn encode(item: FeedItem, schema: &SchemaRef) -> Result<Vec<FlightData>> {
    let (batches, position) = match item {
        FeedItem::Rows(rows) => (result::pieces(&rows, schema)?, String::new()),
        FeedItem::Position(position) => (vec![RecordBatch::new_empty(schema.clone())], position),
    };
    // The first message repeats the schema.
    let messages = batches_to_flight_data(schema, &batches)?.into_iter().skip(1);
    Ok(messages.map(|message| message.with_app_metadata(position.clone())).collect())
}
