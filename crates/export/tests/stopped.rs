//! An export that is stopped after any of its calls leaves nothing that passes for a whole one.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use dorsal_export::{ExportError, Exporter};
use dorsal_model::ExportFormat;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use object_store::{ObjectStore, ObjectStoreExt};

async fn export(store: Arc<dyn ObjectStore>, keys: [i64; 3], attempt: &str) -> Result<(), ExportError> {
    let column = || Arc::new(Int64Array::from(keys.to_vec())) as ArrayRef;
    let rows = RecordBatch::try_from_iter([("k", column()), ("n", column())])?;
    let mut files =
        Exporter::open(store, "out", Some(ExportFormat::Csv), &["k".into()], &rows.schema(), attempt.into())
            .await?;
    files.write(&rows).await?;
    files.finish().await.map(drop)
}

async fn names(store: &InMemory) -> Vec<String> {
    store.list(None).map_ok(|file| file.location.to_string()).try_collect().await.unwrap()
}

fn parts(keys: [i64; 3]) -> Vec<String> {
    keys.map(|key| format!("out/k={key}/part-0.csv")).into()
}

#[tokio::test(start_paused = true)]
async fn readers_find_the_old_export_the_new_one_or_an_obstacle_and_a_rerun_clears_up() {
    let (step, mut seen) = (Duration::from_millis(10), Vec::new());
    let slow = ThrottleConfig {
        wait_put_per_call: step,
        wait_delete_per_call: step,
        wait_list_per_call: step,
        ..ThrottleConfig::default()
    };
    for calls in 0..25 {
        let store = Arc::new(InMemory::new());
        export(store.clone(), [1, 2, 3], "old").await.unwrap();
        let stopped = export(Arc::new(ThrottledStore::new(store.clone(), slow)), [3, 4, 5], "new");
        let _ = tokio::time::timeout(step * calls + step / 2, stopped).await;
        let visible: Vec<_> = names(&store).await.into_iter().filter(|name| !name.contains("/_")).collect();
        seen.push(match visible {
            _ if visible.iter().any(|name| name.contains("INCOMPLETE")) => "obstacle",
            _ if visible == parts([1, 2, 3]) => "old",
            _ if visible == parts([3, 4, 5]) => "new",
            _ => panic!("after {calls} calls: {visible:?}"),
        });
        export(store.clone(), [6, 7, 8], "again").await.unwrap();
        assert_eq!(names(&store).await, [vec!["out/_SUCCESS".into()], parts([6, 7, 8])].concat());
    }
    seen.dedup();
    assert_eq!(seen, ["old", "obstacle", "new"]);
}

#[tokio::test]
async fn files_that_no_export_wrote_are_never_deleted() {
    for foreign in [&["out/k=1/part-0.csv", "out/_SUCCESS"][..], &["out/notes.txt"]] {
        let store = Arc::new(InMemory::new());
        for name in foreign {
            store.put(&(*name).into(), "".into()).await.unwrap();
        }
        let refusal = export(store.clone(), [1, 2, 3], "new").await.unwrap_err();
        assert!(
            refusal.to_string().contains("no export wrote") && names(&store).await.len() == foreign.len()
        );
    }
}
