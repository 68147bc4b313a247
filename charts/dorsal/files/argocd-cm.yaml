# Teaches Argo CD the health of Dorsal's resources, and that a commit is no reason to look at an application again:
#
#   kubectl patch configmap argocd-cm -n argocd --patch-file argocd-cm.yaml
#
# All kinds share one check, since all set the conditions Reconciling and Stalled.
data:
  resource.customizations.health.dorsal.dev_Job: &check |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "the latest spec has not been seen yet"}
    end
    local holds = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" then
        holds[condition.type] = condition
      end
    end
    local function health(name, condition)
      return {status = name, message = condition.reason .. ": " .. (condition.message or "")}
    end
    if holds.Stalled then
      return health(holds.Stalled.reason == "Suspended" and "Suspended" or "Degraded", holds.Stalled)
    elseif holds.Reconciling then
      return health("Progressing", holds.Reconciling)
    elseif holds.Ready or holds.Complete then
      return health("Healthy", holds.Ready or holds.Complete)
    end
    return {status = "Progressing", message = "it has no conditions yet"}
  resource.customizations.health.dorsal.dev_Backup: *check
  resource.customizations.health.dorsal.dev_PartitionTable: *check
  resource.customizations.health.dorsal.dev_ScheduledJob: *check
  resource.customizations.health.dorsal.dev_View: *check
  resource.customizations.health.dorsal.dev_WorkerPool: *check
  # This replaces Argo CD's own setting for ConfigMaps, so the last two lines repeat that.
  resource.customizations.ignoreResourceUpdates.ConfigMap: |
    jqPathExpressions:
      - '.data."head.json"'
      - '.metadata.annotations."cluster-autoscaler.kubernetes.io/last-updated"'
      - '.metadata.annotations."control-plane.alpha.kubernetes.io/leader"'
