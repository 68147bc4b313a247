//! Ties a run to the resource that made it, so that Kubernetes deletes the two together.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

pub(crate) fn owned_by(owner: &impl Resource<DynamicType = ()>) -> Option<Vec<OwnerReference>> {
    // Blocking the owner's deletion would take a right on its finalizers, and gain nothing.
    owner.controller_owner_ref(&()).map(|owner| vec![OwnerReference { block_owner_deletion: None, ..owner }])
}

pub(crate) fn is_owned_by(run: &impl Resource, owner: &impl Resource) -> bool {
    run.owner_references().iter().any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}
