//! The column cache. It holds one decoded copy of each segment's column, which all jobs share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dorsal_vector::Vector;
use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, OptionsBuilder, Weighter};

use crate::{DecodedColumn, FileId, Segment};

/// An estimate, used only to size the cache's internal tables.
const TYPICAL_COLUMN_BYTES: u64 = 64 << 10;

pub fn column_bytes(column: &DecodedColumn) -> usize {
    column.iter().map(|piece| size_of::<Vector>() + piece.bytes()).sum()
}

#[derive(Debug, Default)]
pub struct CacheCounts {
    pub hits: AtomicU64,
    pub misses: AtomicU64,
    pub evictions: AtomicU64,
}

#[derive(Clone, Default)]
struct Policy(Arc<CacheCounts>);

impl<K> Weighter<K, DecodedColumn> for Policy {
    fn weight(&self, _: &K, column: &DecodedColumn) -> u64 {
        column_bytes(column) as u64
    }
}

impl<K> Lifecycle<K, DecodedColumn> for Policy {
    type RequestState = ();

    /// Evicting a column that a scan is reading would free no memory, and the next reader would decode a second copy.
    fn is_pinned(&self, _: &K, column: &DecodedColumn) -> bool {
        Arc::strong_count(column) > 1
    }

    fn on_evict(&self, (): &mut (), _: K, _: DecodedColumn) {
        self.0.evictions.fetch_add(1, Ordering::Relaxed);
    }
}

/// Segments never change, so an entry is never stale.
pub struct ColumnCache {
    columns: Cache<(FileId, usize), DecodedColumn, Policy, DefaultHashBuilder, Policy>,
    pub counts: Arc<CacheCounts>,
}

impl ColumnCache {
    pub fn new(budget_bytes: u64) -> Self {
        let options = OptionsBuilder::new()
            // Shards split the budget, and a column larger than its shard would never be kept.
            .shards(1)
            .weight_capacity(budget_bytes)
            .estimated_items_capacity((budget_bytes / TYPICAL_COLUMN_BYTES).max(1) as usize)
            .build()
            .expect("both capacities are set");
        let policy = Policy::default();
        let columns =
            Cache::with_options(options, policy.clone(), DefaultHashBuilder::default(), policy.clone());
        Self { columns, counts: policy.0 }
    }

    /// Evicts at once what no longer fits.
    pub fn set_budget(&self, budget_bytes: u64) {
        self.columns.set_capacity(budget_bytes);
    }

    /// Readers that ask for the same column at once share one `load`.
    pub async fn column<E>(
        &self,
        segment: FileId,
        column: usize,
        load: impl Future<Output = Result<DecodedColumn, E>>,
    ) -> Result<DecodedColumn, E> {
        match self.columns.get_value_or_guard_async(&(segment, column)).await {
            Ok(cached) => {
                self.counts.hits.fetch_add(1, Ordering::Relaxed);
                Ok(cached)
            }
            Err(vacancy) => {
                self.counts.misses.fetch_add(1, Ordering::Relaxed);
                load.await.inspect(|loaded| drop(vacancy.insert(loaded.clone())))
            }
        }
    }

    pub fn bytes(&self) -> u64 {
        self.columns.weight()
    }

    pub fn bytes_of(&self, segment: &Segment) -> u64 {
        let cached = (0..segment.columns.len() + segment.dropped_columns.len())
            .filter_map(|column| self.columns.peek(&(segment.file.id, column)));
        cached.map(|column| column_bytes(&column) as u64).sum()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};

    use super::*;
    use crate::fixtures::new_id;

    async fn load() -> Result<DecodedColumn, ()> {
        tokio::task::yield_now().await;
        Ok(Arc::new([Vector::from(Arc::new(Int64Array::from_iter_values(0..1000)) as ArrayRef)]))
    }

    #[tokio::test]
    async fn concurrent_readers_share_one_copy() {
        let (cache, segment) = (ColumnCache::new(1 << 20), new_id());
        let (first, second) =
            tokio::join!(cache.column(segment, 0, load()), cache.column(segment, 0, load()));
        assert!(Arc::ptr_eq(&first.unwrap(), &second.unwrap()));
        assert_eq!(
            [&cache.counts.hits, &cache.counts.misses].map(|count| count.load(Ordering::Relaxed)),
            [1, 1]
        );
    }

    #[tokio::test]
    async fn one_large_scan_does_not_flush_what_is_used_often() {
        let (cache, often) = (ColumnCache::new(1 << 20), new_id());
        let read = async |segment, columns| {
            for column in 0..columns {
                cache.column(segment, column, load()).await.unwrap();
            }
        };
        read(often, 50).await;
        read(often, 50).await;
        read(new_id(), 2000).await;
        read(often, 50).await;
        assert_eq!(cache.counts.misses.load(Ordering::Relaxed), 50 + 2000);
    }

    #[tokio::test]
    async fn the_budget_holds_also_when_it_shrinks() {
        let cache = ColumnCache::new(50_000);
        for column in 0..100 {
            cache.column(new_id(), column, load()).await.unwrap();
            assert!((8000..=50_000).contains(&cache.bytes()));
        }
        cache.set_budget(20_000);
        assert!((8000..=20_000).contains(&cache.bytes()));
        assert_eq!(cache.counts.evictions.load(Ordering::Relaxed) + cache.columns.len() as u64, 100);
    }
}
