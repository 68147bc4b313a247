{{- $name := include "dorsal.name" . -}}
# A preview shows rows to whoever may see the Job, so only someone who may read them can ask for one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-previews
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A Job's previewRows cannot change, and neither can the work of a Job that has a result.
      - {apiGroups: [dorsal.dev], apiVersions: ["*"], resources: [jobs], operations: [CREATE]}
      - {apiGroups: [dorsal.dev], apiVersions: ["*"], resources: [scheduledjobs], operations: [CREATE, UPDATE]}
  variables:
    - name: job
      expression: "request.kind.kind == 'ScheduledJob' ? object.spec.jobTemplate.spec : object.spec"
  validations:
    - expression: >-
        !has(variables.job.previewRows) || variables.job.previewRows == 0
        || oldObject != null && object.spec.jobTemplate == oldObject.spec.jobTemplate
        || authorizer.group('dorsal.dev').resource('workerpools').namespace(request.namespace)
        .name(variables.job.pool).check('read').allowed()
      reason: Forbidden
      messageExpression: "'previewRows needs the right to read pool ' + variables.job.pool"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-previews
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-previews
  validationActions: [Deny]
  {{- include "dorsal.watchedResources" . | nindent 2 }}
