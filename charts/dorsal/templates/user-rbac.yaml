{{- $name := include "dorsal.name" . -}}
# Bind one of these two to a service account, and its tokens can use SQL on the namespace's pools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-reader
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-writer
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write]}
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [partitiontables, jobs, scheduledjobs, workerpools], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [partitiontables, jobs, scheduledjobs], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-admin
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/scale], verbs: [get, update, patch]}
{{- end }}
