//! Decides a pool's status. A message stays the same for as long as the problem does, which avoids needless writes.

use dorsal_crds::conditions::{self, Cause, RESTORED, SOURCES_FOUND};
use dorsal_crds::model::RestoreState;
use dorsal_crds::{WorkerPoolStatus, pool as names};
use jiff::Timestamp;
use kube::ResourceExt;

use super::head::{self, Trouble};
use super::snapshot::Snapshot;
use super::template::Template;
use super::{claims, fit, python};
use crate::health::Health;
use crate::runtime::readiness::Readiness::{self, Ready, Stalled, Waiting};
use crate::view::{container, is_terminating, unschedulable};

/// What the pass itself ran into, which the snapshot cannot show.
#[derive(Default, PartialEq)]
pub struct Found {
    /// Why the API server would not take one of the pool's objects.
    pub refusal: Option<String>,
    pub resize_refusal: Option<String>,
    pub head: Option<Trouble>,
    pub missing_sources: Vec<String>,
}

pub fn decide(snapshot: &Snapshot, template: &Template, found: Found, now: Timestamp) -> WorkerPoolStatus {
    let (pool, view) = (&snapshot.pool, &snapshot.view);
    let before = pool.status.clone().unwrap_or_default();
    let history =
        view.serving().max_by_key(|report| report.holdings.sequence).map(|report| report.holdings.history);
    let mut status = WorkerPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        workers: view.workers.len() as u32,
        serving_workers: view.serving().count() as u32,
        updated_workers: view.workers.values().filter(|worker| template.matches(&worker.pod)).count() as u32,
        slots: view.placement.as_ref().map(|placement| placement.slots.len()).or(before.slots),
        history_bytes: history.map(|size| size.unnamed_bytes).or(before.history_bytes),
        snapshot_bytes: history.map(|size| size.named_bytes).or(before.snapshot_bytes),
        most_workers: before.most_workers.max(pool.spec.workers),
        selector: Some(names::selector(&view.name)),
        conditions: before.conditions,
    };
    let driver_refusal = || {
        let mut errors =
            snapshot.claims.values().filter_map(|claim| Some((claim.name_any(), fit::resize_error(claim)?)));
        errors.next().map(|(claim, error)| format!("claim {claim} cannot grow: {error}"))
    };
    let readiness = (pool
        .spec
        .is_suspended()
        .then(|| Stalled("Suspended", "spec.suspend keeps every worker stopped".into())))
    .or_else(|| Some(Waiting("ReplacingVolumes", snapshot.pause()?.into())))
    .or(found.refusal.map(|message| Stalled("Refused", message)))
    .or_else(|| stranger(snapshot))
    .or_else(|| head_trouble(snapshot, found.head?))
    .or_else(|| Some(Stalled("ResizeRefused", found.resize_refusal.or_else(driver_refusal)?)))
    .or_else(|| fit::lacks_a_class(snapshot, now))
    .or_else(|| pod_trouble(snapshot, now))
    .or_else(|| match restore(view.restore()?) {
        (RESTORING, message) => Some(Waiting(RESTORING, message)),
        (RESTORE_FAILED, message) => Some(Stalled(RESTORE_FAILED, message)),
        _ => None,
    })
    .or_else(|| surplus(snapshot))
    .or_else(|| scaling_in(snapshot))
    .or_else(|| fit::mismatch(snapshot))
    .unwrap_or_else(|| settling(snapshot, &status));
    readiness.write(&mut status.conditions, status.observed_generation, now);
    match view.restore().filter(|_| pool.spec.restore.is_some()).map(restore) {
        Some((reason, message)) => {
            let cause = Cause { reason, message: &message, generation: status.observed_generation, now };
            conditions::set(&mut status.conditions, RESTORED, reason == RESTORED, cause);
        }
        None => {
            status.conditions.retain(|condition| condition.type_ != RESTORED || pool.spec.restore.is_some())
        }
    }
    // A missing source holds up only the loads that need it, so the pool stays Ready.
    if pool.spec.sources.iter().flatten().count() + pool.spec.destinations.iter().flatten().count() > 0 {
        let (message, generation) = (&found.missing_sources.join("; "), status.observed_generation);
        let reason = if message.is_empty() { "Found" } else { "SourceMissing" };
        conditions::set(
            &mut status.conditions,
            SOURCES_FOUND,
            message.is_empty(),
            Cause { reason, message, generation, now },
        );
    } else {
        status.conditions.retain(|condition| condition.type_ != SOURCES_FOUND);
    }
    status
}

const RESTORING: &str = "Restoring";
const RESTORE_FAILED: &str = "RestoreFailed";

fn restore(state: &RestoreState) -> (&'static str, String) {
    match state {
        RestoreState::UnderWay => (RESTORING, "the workers are fetching the backup".into()),
        RestoreState::Failing(cause) => (RESTORE_FAILED, cause.clone()),
        RestoreState::Done(backup) => (RESTORED, format!("the pool began from backup {backup}")),
        RestoreState::NotEmpty => {
            ("NotEmpty", "the pool had tables or views of its own, so nothing was restored".into())
        }
    }
}

fn surplus(snapshot: &Snapshot) -> Option<Readiness> {
    let last =
        snapshot.names().into_iter().rfind(|name| snapshot.is_surplus(name) && !snapshot.is_removed(name))?;
    let workers = names::worker_index(&snapshot.view.name, &last)? + 1;
    let why =
        format!("an earlier pool of this name had {workers} workers, and their volumes are kept in use");
    Some(Stalled(
        "SurplusVolumes",
        format!("{why}; set spec.workers to {workers}, and then lower it to scale in"),
    ))
}

fn stranger(snapshot: &Snapshot) -> Option<Readiness> {
    let [one, other] = head::stranger(snapshot)?;
    Some(Stalled(
        "ForeignVolume",
        format!("the volumes of {one} and {other} come from different pools; take the wrong one away"),
    ))
}

fn head_trouble(snapshot: &Snapshot, head: Trouble) -> Option<Readiness> {
    let name = names::head_name(&snapshot.view.name);
    let unheard = snapshot.names().into_iter().find(|worker| snapshot.view.report(worker).is_none());
    let why =
        unheard.map(|worker| format!("; {worker} {}", trouble(snapshot, &worker).1)).unwrap_or_default();
    let waiting =
        format!("commits are stopped until ConfigMap {name} is rebuilt from every worker's volume{why}");
    match head {
        Trouble::Missing if head::is_new(snapshot) => None,
        Trouble::Missing => Some(Waiting("HeadMissing", waiting)),
        Trouble::Behind => Some(Waiting("HeadBehind", waiting)),
        Trouble::Lost => {
            let fix =
                "restore the volumes or, to go back to the last commit that survives, delete the ConfigMap";
            Some(Stalled(
                "CommitsLost",
                format!("ConfigMap {name} records commits that no volume holds; {fix}"),
            ))
        }
    }
}

fn pod_trouble(snapshot: &Snapshot, now: Timestamp) -> Option<Readiness> {
    let absent = snapshot
        .names()
        .into_iter()
        .filter(|name| !snapshot.view.is_ready(name) && !snapshot.is_removed(name));
    let troubles = absent.map(|name| (trouble(snapshot, &name), name));
    // Prefer a worker with a specific problem. Workers that are merely starting may be waiting for that worker.
    let ((reason, what), name) = troubles.min_by_key(|((reason, _), _)| *reason == STARTING)?;
    if claims::is_stranded(snapshot, &name, now)
        && snapshot.view.reports().any(|report| report.stuck.is_some())
    {
        let fix = "bring the node back or, to give up what only that volume has, delete its claim";
        return Some(Stalled(
            "VolumeStranded",
            format!("{name} has lost its node, and the others lack some of its files; {fix}"),
        ));
    }
    let message = format!("{name} {what}");
    Some(if reason == IMAGE { Stalled(reason, message) } else { Waiting(reason, message) })
}

fn scaling_in(snapshot: &Snapshot) -> Option<Readiness> {
    let name = snapshot
        .names()
        .into_iter()
        .find(|name| snapshot.is_beyond_spec(name) || snapshot.is_removed(name))?;
    let cannot = |why: String| Stalled("CannotScaleIn", format!("{name} cannot be removed: {why}"));
    Some(match (snapshot.too_few_for(), stuck(snapshot)) {
        (Some((copies, table)), _) => cannot(format!(
            "table {table} needs {copies} workers; lower its replicationFactor, or raise spec.workers"
        )),
        (None, Some(why)) => cannot(why),
        (None, None) => Waiting(
            "ScalingIn",
            format!("{name} is handing over its replicas, and waiting for jobs that still use them"),
        ),
    })
}

fn stuck(snapshot: &Snapshot) -> Option<String> {
    let lacking = snapshot.view.reports().filter(|report| report.holdings.lacking > 0);
    lacking
        .filter_map(|report| {
            Some(format!("{} cannot fetch what it should hold: {}", report.name, report.stuck.as_ref()?))
        })
        .next()
}

const STARTING: &str = "Starting";
const IMAGE: &str = "ImageUnavailable";

/// Why a worker is not serving: a reason, and words to follow its name.
fn trouble(snapshot: &Snapshot, name: &str) -> (&'static str, String) {
    let Some(worker) = snapshot.view.workers.get(name) else {
        return (STARTING, "has no pod yet".into());
    };
    let pod = &*worker.pod;
    if is_terminating(pod) {
        return ("Terminating", "is terminating, and is made again once its node confirms that".into());
    }
    if let Some(why) = unschedulable(pod) {
        return ("Unschedulable", format!("fits no node: {why}"));
    }
    let Some(container) = container(pod) else {
        return (STARTING, "is waiting for a node and its volume".into());
    };
    let (container, choice) =
        python::lone_failure(pod).map_or((container, ""), |runner| (runner, " --container python"));
    let state = container.state.clone().unwrap_or_default();
    let waiting = state.waiting.unwrap_or_default();
    let exit = state
        .terminated
        .or_else(|| container.last_state.clone()?.terminated)
        .filter(|_| state.running.is_none());
    match (waiting.reason.as_deref().unwrap_or_default(), exit, &worker.health) {
        ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName", ..) => {
            (IMAGE, format!("cannot pull the image {}", container.image))
        }
        ("CreateContainerConfigError" | "CreateContainerError", ..) => {
            ("CannotStart", format!("cannot start: {}", waiting.message.unwrap_or_default()))
        }
        (_, Some(exit), _) => {
            let (code, reason) = (exit.exit_code, exit.reason.unwrap_or_default());
            (
                "Crashed",
                format!("exited with code {code} ({reason}); see `kubectl logs --previous {name}{choice}`"),
            )
        }
        (.., Health::Down) if state.running.is_some() => ("Silent", "does not answer the operator".into()),
        (.., Health::Answering { report, .. }) => {
            let member = snapshot.view.placement.as_ref().and_then(|placement| placement.member(&report.id));
            match member.filter(|member| member.name != name) {
                Some(owner) => {
                    ("ClonedVolume", format!("has a copy of the volume of {}; delete its claim", owner.name))
                }
                None if report.serving && report.holdings.lacking > 0 => {
                    ("CatchingUp", "is fetching its replicas".into())
                }
                None => (STARTING, "is joining the pool".into()),
            }
        }
        _ => (STARTING, "is starting".into()),
    }
}

fn settling(snapshot: &Snapshot, status: &WorkerPoolStatus) -> Readiness {
    let WorkerPoolStatus { workers, updated_workers, .. } = *status;
    if updated_workers < workers {
        Waiting("Updating", format!("{updated_workers} of {workers} workers are up to date"))
    } else if let Some(why) = stuck(snapshot) {
        Stalled("CannotRepair", why)
    } else {
        Ready("every worker is serving".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{edit_pod, edit_report, from_json, set_health};

    fn ready(snapshot: &Snapshot) -> String {
        let long_ago = std::time::Instant::now() - std::time::Duration::from_secs(10);
        let found = Found { head: head::trouble(snapshot, long_ago), ..Found::default() };
        let status =
            decide(snapshot, &Template::of_image(&snapshot.pool, "new"), found, Timestamp::UNIX_EPOCH);
        format!("{}: {}", status.conditions[0].reason, status.conditions[0].message)
    }

    fn with_last_pod(status: Value) -> Snapshot {
        let mut snapshot = Snapshot::serving(3);
        edit_report(&mut snapshot.view, 0, |report| report.serving = false);
        set_health(&mut snapshot.view, 2, Health::Down);
        edit_pod(&mut snapshot.view, 2, |pod| pod.status = from_json(status));
        snapshot
    }

    #[test]
    fn the_pod_with_a_cause_is_the_one_named() {
        let unscheduled =
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no memory"}]});
        assert_eq!(ready(&with_last_pod(unscheduled)), "Unschedulable: p-worker-2 fits no node: no memory");
    }

    #[test]
    fn the_message_stays_the_same_between_tries_to_pull() {
        for reason in ["ErrImagePull", "ImagePullBackOff"] {
            let container =
                json!({"name": "worker", "image": "typo", "state": {"waiting": {"reason": reason}}});
            let snapshot = with_last_pod(json!({"containerStatuses": [container]}));
            assert_eq!(ready(&snapshot), "ImageUnavailable: p-worker-2 cannot pull the image typo");
        }
    }

    #[test]
    fn a_missing_head_names_the_worker_that_it_waits_for() {
        let mut snapshot = Snapshot::serving(3);
        snapshot.view.head = None;
        set_health(&mut snapshot.view, 1, Health::Down);
        let ready = ready(&snapshot);
        assert!(
            ready.starts_with("HeadMissing") && ready.ends_with("p-worker-1 does not answer the operator")
        );
    }

    #[test]
    fn a_head_that_outlived_its_volumes_is_reported() {
        let mut snapshot = Snapshot::serving(1);
        edit_report(&mut snapshot.view, 0, |report| report.serving = false);
        snapshot.view.head.as_mut().unwrap().as_mut().unwrap().sequence = 9;
        assert!(ready(&snapshot).starts_with("CommitsLost"));
    }
}
