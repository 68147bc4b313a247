//! Decides the status of a View resource.

use dorsal_crds::{View, ViewStatus};
use jiff::Timestamp;

use crate::runtime::readiness::Readiness;
use crate::view::PoolView;

pub fn decide(resource: &View, pool: &PoolView, now: Timestamp) -> ViewStatus {
    let mut status = resource.status.clone().unwrap_or_default();
    status.observed_generation = resource.metadata.generation.unwrap_or_default();
    readiness(resource, pool).write(&mut status.conditions, status.observed_generation, now);
    status
}

fn readiness(resource: &View, pool: &PoolView) -> Readiness {
    if let Some((reason, message)) = pool.outage() {
        return Readiness::Waiting(reason, message);
    }
    let view = resource.view();
    let reports = pool
        .serving()
        .map(|report| report.views.get(&view.name).filter(|known| known.revision == view.revision));
    let Some(reports) = reports.collect::<Option<Vec<_>>>() else {
        return Readiness::Waiting("Propagating", "not every serving worker has seen this spec yet".into());
    };
    match reports.iter().find_map(|report| report.problem.clone()) {
        Some(problem) => Readiness::Stalled("InvalidQuery", problem),
        None => Readiness::Ready("it can be read".into()),
    }
}
