{{- $name := include "dorsal.name" . -}}
# The right to patch a Job is for cancelling it. An edited stream runs new SQL, which takes the right to create a Job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-stream-edits
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [dorsal.dev], apiVersions: ["*"], resources: [jobs], operations: [UPDATE]}
  validations:
    - expression: >-
        object.spec.?stream == oldObject.spec.?stream
        || authorizer.group('dorsal.dev').resource('jobs').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: editing a stream needs the right to create Jobs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-stream-edits
  labels: {{- include "dorsal.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-stream-edits
  validationActions: [Deny]
  {{- include "dorsal.watchedResources" . | nindent 2 }}
