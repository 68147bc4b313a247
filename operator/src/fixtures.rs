//! Snapshots for the tests of decisions.

use std::sync::Arc;
use std::time::Instant;

use dorsal_crds::PartitionTable;
use dorsal_crds::model::{Head, Member, Placement, SlotReport, TableReport, WorkerId, WorkerReport};
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::health::Health;
use crate::view::{PoolView, Worker};

pub fn from_json<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn name(index: u32) -> String {
    dorsal_crds::pool::worker_name("p", index)
}

pub fn report(index: u32) -> WorkerReport {
    let id = WorkerId(format!("disk{index}"));
    WorkerReport { serving: true, ..WorkerReport::new(id, name(index)) }
}

pub fn worker(index: u32) -> Worker {
    let container = json!({"name": "worker", "ready": true, "restartCount": 0, "state": {"running": {}}});
    let pod = from_json(json!({
        "metadata": {"namespace": "ns", "name": name(index), "uid": format!("pod{index}")},
        "status": {"phase": "Running", "podIP": format!("192.0.2.{index}"), "containerStatuses": [container],
            "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    Worker { pod, health: Health::Answering { report: Arc::new(report(index)), asked: Instant::now() } }
}

/// The pool `p`, placed, with a head, and with every worker serving.
pub fn serving_pool(workers: u32) -> PoolView {
    let metadata = json!({"namespace": "ns", "name": "p", "uid": "pool", "generation": 1});
    let mut view = PoolView {
        name: "p".into(),
        pool: from_json(json!({"metadata": metadata, "spec": {"workers": workers}})),
        workers: (0..workers).map(|index| (name(index), worker(index))).collect(),
        absence: None,
        placement: None,
        placement_version: None,
        head: Some(Ok(Head::default())),
    };
    let members =
        (0..workers).map(|index| Member::new(report(index).id, name(index), String::new())).collect();
    view.placement = Some(Placement { generation: 0, members, slots: vec![(0..workers as usize).collect()] });
    view.placement_version = Some("1".into());
    view
}

pub fn set_health(view: &mut PoolView, index: u32, health: Health) {
    view.workers.get_mut(&name(index)).unwrap().health = health;
}

pub fn edit_pod(view: &mut PoolView, index: u32, edit: impl FnOnce(&mut Pod)) {
    edit(Arc::make_mut(&mut view.workers.get_mut(&name(index)).unwrap().pod));
}

pub fn edit_report(view: &mut PoolView, index: u32, edit: impl FnOnce(&mut WorkerReport)) {
    match &mut view.workers.get_mut(&name(index)).unwrap().health {
        Health::Answering { report, .. } => edit(Arc::make_mut(report)),
        other => panic!("worker {index} is {other:?}"),
    }
}

/// The table `my-table` in the pool `p`.
pub fn table(replication_factor: usize) -> PartitionTable {
    from_json(json!({
        "metadata": {"name": "my-table", "uid": "table", "generation": 1},
        "spec": {"pool": "p", "columns": [{"name": "k", "type": "DATE"}], "replicationFactor": replication_factor},
    }))
}

pub fn table_report(conflict: Option<&str>, slots: Vec<SlotReport>) -> TableReport {
    TableReport {
        revision: table(1).revision(),
        conflict: conflict.map(Into::into),
        slots,
        ..TableReport::default()
    }
}
