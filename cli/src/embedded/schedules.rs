//! Makes and removes the runs of ScheduledJobs and Backups for `dorsal serve`, by the same decisions as the operator.

use std::collections::BTreeMap;

use dorsal_crds::model::JobId;
use dorsal_crds::schedule::{Run, plan};
use dorsal_crds::{Backup, Job, Phase, ScheduledJob};
use dorsal_node::Node;
use dorsal_storage::{Ended, Ending};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::output;

/// A run keeps its id. So after a restart it runs again, unless the commit log has its outcome.
fn id_of(schedule: &str, run: &str) -> JobId {
    JobId(format!("{schedule}/{run}"))
}

/// Gives the run's name.
pub fn add_run(jobs: &mut BTreeMap<String, Job>, mut run: Job, now: Timestamp) -> String {
    let id = id_of(run.spec.scheduled_by.as_deref().unwrap_or_default(), &run.name_any());
    (run.metadata.uid, run.metadata.creation_timestamp) = (Some(id.0), Some(Time(now)));
    jobs.entry(run.name_any()).or_insert(run).name_any()
}

/// Updates the schedule's status and its runs among `jobs`. Returns the runs that it has removed.
pub fn advance(
    node: &Node,
    schedule: &mut ScheduledJob,
    jobs: &mut BTreeMap<String, Job>,
    now: Timestamp,
) -> Vec<(JobId, String)> {
    let name = schedule.name_any();
    let mut runs: Vec<_> = jobs.values().filter_map(|job| schedule.as_run(job)).collect();
    // The commit log also has the runs from before the folder had a store, and those whose deletion was cut short.
    let unlisted = node
        .ended_jobs(|id, outcome| *id == id_of(&name, &outcome.name) && !jobs.contains_key(&outcome.name));
    let unlisted: Vec<_> = unlisted.iter().filter_map(|(_, ended)| as_run(ended, schedule)).collect();
    // What was due since the last run that this folder has seen counts as missed.
    if let Some(last) = unlisted.iter().filter_map(|run| run.time).max() {
        schedule.metadata.creation_timestamp = Some(Time(last));
    }
    runs.extend(unlisted);

    let planned = plan(schedule, &runs, now);
    planned.warning.iter().for_each(|(_, message)| output::remark(message));
    let time_to_live = schedule.spec.job_template.spec.ttl_seconds_after_finished;
    let has_expired = |run: &&Run| {
        let is_old = |(end, seconds): (Timestamp, u64)| now.as_second().abs_diff(end.as_second()) >= seconds;
        run.end.zip(time_to_live).is_some_and(is_old) && schedule.has_recorded(run)
    };
    let removed: Vec<_> =
        runs.iter().filter(has_expired).map(|run| run.name.clone()).chain(planned.delete).collect();
    jobs.retain(|name, _| !removed.contains(name));
    planned.start.into_iter().for_each(|run| drop(add_run(jobs, run, now)));
    for run in planned.cancel {
        jobs.entry(run).and_modify(|job| job.spec.cancel = true);
    }
    schedule.status = Some(planned.status);
    removed.into_iter().map(|run| (id_of(&name, &run), run)).collect()
}

/// Like [`advance`].
pub fn advance_backup(
    backup: &mut Backup,
    jobs: &mut BTreeMap<String, Job>,
    now: Timestamp,
) -> Vec<(JobId, String)> {
    let planned = backup.plan(&jobs.values().filter(|job| backup.owns(job)).collect::<Vec<_>>(), now);
    if let Some(mut run) = planned.start {
        (run.metadata.uid, run.metadata.creation_timestamp) =
            (Some(uuid::Uuid::new_v4().to_string()), Some(Time(now)));
        // After a restart, a passing Backup may give an ended run's name to a new one.
        jobs.insert(run.name_any(), run);
    }
    backup.status = Some(planned.status);
    planned.delete.into_iter().filter_map(|name| Some((JobId(jobs.remove(&name)?.uid()?), name))).collect()
}

fn as_run(ended: &Ended, schedule: &ScheduledJob) -> Option<Run> {
    let phase = match ended.outcome.ending {
        Ending::Succeeded { .. } => Phase::Succeeded,
        Ending::Aborted { .. } => Phase::Failed,
        Ending::Deleted => return None,
    };
    // Status keeps whole seconds.
    let (name, end) = (&ended.outcome.name, Timestamp::from_second(ended.time.as_second()).ok());
    Some(Run { time: schedule.time_of(name), ..Run::new(name.clone(), phase, end) })
}
