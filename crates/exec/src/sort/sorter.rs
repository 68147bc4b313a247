//! Sorts a stream of any length.

use futures::{StreamExt, TryStreamExt, stream};

use super::keys::SortKeys;
use super::piles::sorted;
use super::runs::Runs;
use crate::Chunks;
use crate::chunks::{emit_all, generate};
use crate::spill::Resources;

pub(crate) fn sort(mut input: Chunks, keys: SortKeys, resources: Resources) -> Chunks {
    if keys.options.is_empty() {
        return input;
    }
    generate(move |mut output| async move {
        let (memory, mut held) = (resources.reserve_spillable("a sort"), Vec::new());
        while let Some(chunk) = input.try_next().await? {
            let part = keys.add_to(chunk)?;
            let fits = memory.try_grow(part.bytes()).is_ok();
            held.push(part);
            if !fits {
                // What is held goes to disk first, so that the later runs can use its memory.
                let mut runs = Runs::new(keys, resources);
                runs.add(stream::iter(held).map(|part| Ok(part.rows)).boxed()).await?;
                drop(memory);
                runs.add(input).await?;
                return emit_all(runs.merged().await?, &mut output).await;
            }
        }
        emit_all(sorted(held, keys, resources), &mut output).await
    })
}
