//! Compares a pool's claims with `spec.storage`.
//!
//! A claim can grow, but it can neither shrink nor change its class. A claim that is known to be empty is recreated, so
//! that a corrected spec takes effect. Any other claim is kept, and the pool's status says how it differs from the
//! spec.

use dorsal_crds::quantity::bytes;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use super::snapshot::{Claim, Snapshot};
use super::steps::Step;
use super::template::{CLASS_NAMED, MADE_FOR};
use crate::runtime::readiness::Readiness::{self, Stalled, Waiting};

/// How long a claim may stay unbound before its class is reported as missing. The claim may yet bind to a manually
/// created volume, which needs no StorageClass object.
const BINDING_GRACE: SignedDuration = SignedDuration::from_secs(3);

pub fn volume(claim: &Claim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref()
}

pub fn is_bound(claim: &Claim) -> bool {
    volume(claim).is_some()
}

pub fn class(claim: &Claim) -> Option<&str> {
    claim.spec.as_ref()?.storage_class_name.as_deref()
}

fn asked(claim: &Claim) -> Option<u64> {
    bytes(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?)
}

fn capacity(claim: &Claim) -> Option<u64> {
    bytes(claim.status.as_ref()?.capacity.as_ref()?.get("storage")?)
}

/// Whether the operator created the claim, the claim is not being deleted, and no restore is meant to fill it.
pub fn is_replaceable(claim: &Claim) -> bool {
    let is_filled = claim.spec.as_ref().is_some_and(|spec| {
        spec.data_source.is_some() || spec.data_source_ref.is_some() || spec.selector.is_some()
    });
    claim.annotations().contains_key(MADE_FOR) && !is_filled && claim.metadata.deletion_timestamp.is_none()
}

fn has_another_class(snapshot: &Snapshot, claim: &Claim) -> bool {
    let wanted = snapshot.pool.spec.storage.storage_class_name.as_deref();
    wanted.is_some() && class(claim) != wanted
}

/// Whether the claim differs from the spec in a way that only a new claim can fix.
pub fn differs(snapshot: &Snapshot, claim: &Claim) -> bool {
    let (storage, wanted) = (&snapshot.pool.spec.storage, bytes(&snapshot.pool.spec.storage.size));
    let is_to_be_default =
        storage.storage_class_name.is_none() && claim.annotations().contains_key(CLASS_NAMED);
    let can_grow = is_bound(claim) && !snapshot.cannot_grow;
    has_another_class(snapshot, claim)
        || is_to_be_default
        || asked(claim) > wanted
        || asked(claim) < wanted && !can_grow
}

/// The claims that have a volume, and that would be made anew if the pool had no data.
pub fn outdated(snapshot: &Snapshot) -> impl Iterator<Item = (&String, &Claim)> {
    snapshot
        .claims
        .iter()
        .filter(|(_, claim)| is_bound(claim) && is_replaceable(claim) && differs(snapshot, claim))
}

/// Whether to stop the workers, so that their empty volumes can be replaced. `already` is the previous pass's answer.
///
/// The head alone does not prove that the volumes are empty, since it may come from a backup of etcd. So each affected
/// worker must report that it has no commit.
pub fn starts_over(snapshot: &Snapshot, already: bool) -> bool {
    let view = &snapshot.view;
    matches!(&view.head, Some(Ok(head)) if head.sequence == 0)
        && view.reports().all(|report| report.head.sequence == 0)
        && snapshot.superseded.is_empty()
        && outdated(snapshot).next().is_some()
        && (already || outdated(snapshot).all(|(name, _)| view.report(name).is_some()))
}

/// Why a claim cannot get a volume.
pub fn lacks_a_class(snapshot: &Snapshot, now: Timestamp) -> Option<Readiness> {
    let has_waited =
        |claim: &Claim| claim.creation_timestamp().is_none_or(|made| made.0 + BINDING_GRACE <= now);
    let fix = "set spec.storage.storageClassName to one that `kubectl get storageclass` lists";
    snapshot.claims.values().filter(|claim| !is_bound(claim) && has_waited(claim)).find_map(|claim| {
        match class(claim) {
            None => {
                Some(Stalled("NoStorageClass", format!("the cluster has no default StorageClass; {fix}")))
            }
            Some(class) if snapshot.volumes.missing_classes.contains(class) => Some(Stalled(
                "StorageClassNotFound",
                format!("StorageClass {class} does not exist; create it, or {fix}"),
            )),
            Some(_) => None,
        }
    })
}

/// How a volume that may hold data differs from the spec.
pub fn mismatch(snapshot: &Snapshot) -> Option<Readiness> {
    let (Quantity(size), wanted) =
        (&snapshot.pool.spec.storage.size, bytes(&snapshot.pool.spec.storage.size));
    let one_by_one = "or replace the claims one at a time, as the docs on pools describe";
    snapshot.claims.values().filter(|claim| is_bound(claim)).find_map(|claim| {
        let name = claim.name_any();
        if has_another_class(snapshot, claim) {
            let class = class(claim).unwrap_or_default();
            let why = format!("claim {name} has the StorageClass \"{class}\", which cannot change");
            Some(Stalled(
                "StorageClassDiffers",
                format!("{why}; set spec.storage.storageClassName back, {one_by_one}"),
            ))
        } else if asked(claim) > wanted && capacity(claim).is_none_or(|has| Some(has) > wanted) {
            let why = format!("claim {name} is larger than {size}, and cannot shrink");
            Some(Stalled("CannotShrink", format!("{why}; set spec.storage.size back, {one_by_one}")))
        } else {
            let is_short = capacity(claim).is_some_and(|has| Some(has) < wanted);
            is_short
                .then(|| Waiting("Resizing", format!("the volume of claim {name} has yet to grow to {size}")))
        }
    })
}

/// The steps that grow the claims which request less than the spec. Claims never shrink.
pub fn too_small(snapshot: &Snapshot) -> Vec<Step> {
    let wanted = &snapshot.pool.spec.storage.size;
    let is_too_small = |claim: &&Claim| {
        is_bound(claim)
            && claim.metadata.deletion_timestamp.is_none()
            && asked(claim).is_some_and(|asked| Some(asked) < bytes(wanted))
    };
    snapshot
        .claims
        .values()
        .filter(is_too_small)
        .map(|claim| Step::GrowClaim(claim.clone(), wanted.clone()))
        .collect()
}

/// Since when the claim's volume has been waiting for a pod to start, so that its file system can be resized.
pub fn awaits_a_pod_since(claim: &Claim) -> Option<Timestamp> {
    let conditions = claim.status.as_ref()?.conditions.as_ref()?;
    let waiting = conditions.iter().find(|c| c.type_ == "FileSystemResizePending" && c.status == "True")?;
    Some(waiting.last_transition_time.as_ref()?.0)
}

/// The storage driver's error for a resize that the API server accepted.
pub fn resize_error(claim: &Claim) -> Option<&str> {
    let conditions = claim.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|c| c.type_.ends_with("ResizeError") && c.status == "True")?.message.as_deref()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use dorsal_crds::model::Head;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{edit_report, from_json, name, set_health};
    use crate::health::Health;

    fn with_class(class: &str) -> Snapshot {
        let mut snapshot = Snapshot::serving(2);
        Arc::make_mut(&mut snapshot.pool).spec.storage.storage_class_name = Some(class.into());
        snapshot
    }

    #[test]
    fn volumes_are_replaced_only_if_each_has_said_that_it_is_empty() {
        assert!(starts_over(&with_class("fast"), false));
        assert!(!starts_over(&Snapshot::serving(2), true));

        let mut unheard = with_class("fast");
        set_health(&mut unheard.view, 1, Health::Down);
        assert!(!starts_over(&unheard, false) && starts_over(&unheard, true));
        unheard.view.head = Some(Ok(Head { sequence: 1, ..Head::default() }));
        assert!(!starts_over(&unheard, true));

        let mut behind_a_restored_head = with_class("fast");
        edit_report(&mut behind_a_restored_head.view, 1, |report| report.head.sequence = 5);
        assert!(!starts_over(&behind_a_restored_head, true));
        assert!(matches!(mismatch(&behind_a_restored_head), Some(Stalled("StorageClassDiffers", _))));
    }

    #[test]
    fn a_claim_that_a_restore_fills_is_never_replaced() {
        let mut snapshot = with_class("fast");
        for claim in snapshot.claims.values_mut() {
            let source = from_json(json!({"kind": "VolumeSnapshot", "name": "backup"}));
            Arc::make_mut(claim).spec.as_mut().unwrap().data_source = source;
        }
        assert!(!starts_over(&snapshot, false));
    }

    #[test]
    fn status_tells_of_a_lowered_size_and_of_an_unfinished_resize() {
        let reason = |size: &str, capacity: &str| {
            let mut snapshot = Snapshot::serving(1);
            Arc::make_mut(&mut snapshot.pool).spec.storage.size = Quantity(size.into());
            Arc::make_mut(snapshot.claims.get_mut(&name(0)).unwrap()).status =
                from_json(json!({"capacity": {"storage": capacity}}));
            match mismatch(&snapshot) {
                Some(Stalled(reason, _) | Waiting(reason, _)) => reason,
                _ => "",
            }
        };
        assert_eq!(reason("5Gi", "10Gi"), "CannotShrink");
        assert_eq!(reason("10Gi", "5Gi"), "Resizing");
        // A resize that never happened may be taken back, and a driver may round up.
        assert_eq!([reason("5Gi", "5Gi"), reason("10Gi", "16Gi")], ["", ""]);
    }

    #[test]
    fn claims_grow_in_place_even_under_a_pod_that_is_down_and_never_shrink() {
        let grown = |size: &str| {
            let mut snapshot = Snapshot::serving(1);
            snapshot.view.workers.remove(&name(0));
            Arc::make_mut(&mut snapshot.pool).spec.storage.size = Quantity(size.into());
            too_small(&snapshot).iter().map(Step::to_string).collect::<Vec<_>>()
        };
        assert_eq!(grown("11G"), ["grow claim p-worker-0 to 11G"]);
        assert_eq!(["10.5Gi", "1e11", "1Ti"].map(|size| grown(size).len()), [1; 3]);
        assert_eq!(
            ["10Gi", "10240Mi", "10G", "10737418240", "10737418240000m"].map(|size| grown(size).len()),
            [0; 5]
        );
    }
}
