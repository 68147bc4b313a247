{{- if .Values.userCaps.enabled }}
{{- $name := include "dorsal.name" . -}}
# Holds Jobs and ScheduledJobs to the caps in their pool's spec.users. It runs once for each pool in the namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-user-caps
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  failurePolicy: {{ .Values.userCaps.failurePolicy }}
  paramKind: {apiVersion: dorsal.dev/v1alpha1, kind: WorkerPool}
  matchConstraints:
    resourceRules:
      - {apiGroups: [dorsal.dev], apiVersions: ["*"], resources: [jobs, scheduledjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    # A run was checked as part of its ScheduledJob, and a cap on a wide group would take the operator in.
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-operator'
  variables:
    - name: isScheduled
      expression: request.kind.kind == 'ScheduledJob'
    - name: job
      expression: "variables.isScheduled ? object.spec.jobTemplate.spec : object.spec"
    - name: caps
      expression: "variables.job.pool == params.metadata.name && has(params.spec.users) ? params.spec.users : []"
    - name: own
      expression: variables.caps.filter(cap, has(cap.user) && cap.user == request.userInfo.username)
    - name: shared
      expression: variables.caps.filter(cap, has(cap.group) && cap.group in request.userInfo.groups)
    {{- range $field, $most := dict "maxPriority" 9 "maxParallelism" 1024 }}
    - name: {{ $field }}
      expression: >-
        ((variables.own.exists(cap, has(cap.{{ $field }})) ? variables.own : variables.shared)
        .map(cap, has(cap.{{ $field }}), int(cap.{{ $field }})) + [{{ $most }}]).min()
    {{- end }}
    # Anyone who may edit a ScheduledJob may suspend it. Any other change makes its runs theirs.
    - name: schedules
      expression: variables.isScheduled && (oldObject == null || object.spec != oldObject.spec && !object.spec.suspend)
    - name: who
      expression: "'pool ' + params.metadata.name + ' caps ' + request.userInfo.username + ' at '"
  validations:
    {{- range $field, $cap := dict "priority" "maxPriority" "parallelism" "maxParallelism" }}
    # A value that stays as it is passes, so that a capped user can still cancel another's Job. An edit makes a stream theirs.
    - expression: >-
        variables.isScheduled || object.spec.{{ $field }} <= variables.{{ $cap }}
        || oldObject != null && object.spec.{{ $field }} == oldObject.spec.{{ $field }}
        && object.spec.?stream == oldObject.spec.?stream
      reason: Forbidden
      messageExpression: >-
        variables.who + '{{ $field }} ' + string(variables.{{ $cap }}) + '; set spec.{{ $field }} to '
        + string(variables.{{ $cap }}) + ' or less'
    {{- end }}
    - expression: "!variables.schedules || variables.maxPriority >= 4"
      reason: Forbidden
      messageExpression: >-
        variables.who + 'priority ' + string(variables.maxPriority)
        + ', and the runs of a ScheduledJob have priority 4; it takes a maxPriority of 4 or more'
    - expression: "!variables.schedules || variables.job.parallelism <= variables.maxParallelism"
      reason: Forbidden
      messageExpression: >-
        variables.who + 'parallelism ' + string(variables.maxParallelism)
        + '; set spec.jobTemplate.spec.parallelism to ' + string(variables.maxParallelism) + ' or less'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-user-caps
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-user-caps
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- include "dorsal.watchedResources" . | nindent 2 }}
{{- end }}
