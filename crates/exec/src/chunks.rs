//! Streams of chunks, which operators read and write.

use std::task::ready;

use arrow::error::ArrowError;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{TryEmitter, async_try_stream};
use dorsal_vector::{Chunk, Vector};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::pace;

pub type Chunks = BoxStream<'static, Result<Chunk>>;

pub(crate) type Output = TryEmitter<Chunk, DataFusionError>;

/// A stream of the chunks that `make` emits, followed by its error if it fails.
pub(crate) fn generate<F>(make: impl FnOnce(Output) -> F + Send + 'static) -> Chunks
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    async_try_stream(make).boxed()
}

/// Skips empty chunks, cuts up those that are not [bounded](Chunk::is_bounded), and yields when the time slice ends.
pub fn paced(mut chunks: Chunks) -> Chunks {
    let mut pieces = None::<Box<dyn Iterator<Item = Result<Chunk, ArrowError>> + Send>>;
    let paced = stream::poll_fn(move |context| {
        loop {
            ready!(pace::poll_checkpoint(context));
            match pieces.as_mut().and_then(Iterator::next) {
                Some(piece) => return Some(piece.map_err(Into::into)).into(),
                None => pieces = None,
            }
            match ready!(chunks.poll_next_unpin(context)) {
                Some(Ok(chunk)) if chunk.rows == 0 => {}
                Some(Ok(chunk)) if !chunk.is_bounded() => pieces = Some(Box::new(chunk.pieces())),
                other => return other.into(),
            }
        }
    });
    paced.boxed()
}

/// Emits all of `chunks`.
pub(crate) async fn emit_all(mut chunks: Chunks, output: &mut Output) -> Result<()> {
    while let Some(chunk) = chunks.try_next().await? {
        output.emit(chunk).await;
    }
    Ok(())
}

/// The first `count` rows. It reads no further than it must.
pub(crate) fn first_rows(mut chunks: Chunks, mut count: usize) -> Chunks {
    generate(move |mut output| async move {
        while count > 0
            && let Some(chunk) = chunks.try_next().await?
        {
            output.emit(chunk.slice(0..count.min(chunk.rows))).await;
            count = count.saturating_sub(chunk.rows);
        }
        Ok(())
    })
}

/// The chunks that an operator has read already, followed by the rest of its input.
pub(crate) fn resumed(
    read: impl IntoIterator<Item = Chunk, IntoIter: Send + 'static>,
    rest: Chunks,
) -> Chunks {
    stream::iter(read).map(Ok).chain(rest).boxed()
}

/// Puts many chunks end to end, with a pause before each column. There must be at least one chunk.
pub(crate) fn concat(mut parts: Vec<Chunk>) -> Result<Chunk> {
    let mut columns = Vec::new();
    // From the last column, so that each can be freed as soon as it has been copied.
    while !parts[0].columns.is_empty() {
        pace::pause()?;
        let pieces: Vec<_> = parts.iter_mut().filter_map(|part| part.columns.pop()).collect();
        columns.push(Vector::concat(&pieces.iter().collect::<Vec<_>>(), pieces[0].data_type())?);
    }
    columns.reverse();
    Ok(Chunk { columns, rows: parts.iter().map(|part| part.rows).sum() })
}
