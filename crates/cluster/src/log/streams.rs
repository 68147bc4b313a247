//! Decides whether a stream's commit fits the state of the log.

use std::collections::BTreeSet;

use dorsal_error::{FailureKind, Result};
use dorsal_storage::{Catalog, Commit, StreamChange, StreamDefinition, StreamStep};

pub(super) fn check(commit: &Commit, catalog: &Catalog) -> Result<()> {
    let Some(StreamChange { name, step }) = &commit.stream else { return Ok(()) };
    let stream = catalog.stream(name);
    let version = stream.map(|stream| stream.version);
    match step {
        StreamStep::Batch(batch)
            if stream.is_some_and(|stream| stream.job == commit.job) && version == Some(batch.version) =>
        {
            Ok(())
        }
        StreamStep::Configure(new) if version == new.version => {
            let definition = &new.definition;
            way_back(definition, &definition.into, catalog, &mut BTreeSet::new()).map_or(Ok(()), |way| {
                Err(FailureKind::Invalid
                    .because(format!("the streams would form a cycle: {} → {way}", definition.table)))
            })
        }
        _ => Err(FailureKind::Conflict.because("another attempt has changed the stream meanwhile")),
    }
}

/// The tables through which rows of `from` would reach the one that `new` follows.
fn way_back<'a>(
    new: &StreamDefinition,
    from: &'a str,
    catalog: &'a Catalog,
    seen: &mut BTreeSet<&'a str>,
) -> Option<String> {
    if from == new.table {
        return Some(from.into());
    }
    let is_new = seen.insert(from);
    let mut followers = catalog.streams().filter(|(_, stream)| is_new && stream.definition.table == from);
    followers.find_map(|(name, stream)| {
        Some(format!("{from} → (stream {name}) {}", way_back(new, &stream.definition.into, catalog, seen)?))
    })
}
