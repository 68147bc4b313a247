{{- $name := include "dorsal.name" . -}}
# Bind one of these three to a person or a service account, and they can use SQL on the namespace's pools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-reader
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read]}
  - {apiGroups: [dorsal.dev], resources: [jobs], verbs: [get]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-writer
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/tables], verbs: [create]}
  - {apiGroups: [dorsal.dev], resources: [jobs], verbs: [get]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-manager
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write, manage]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/tables, workerpools/functions], verbs: [create]}
  - {apiGroups: [dorsal.dev], resources: [jobs], verbs: [get, patch]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [create]}
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [partitiontables, views, jobs, scheduledjobs, backups, workerpools], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [partitiontables, views, jobs, scheduledjobs, backups], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/tables], verbs: [create]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-admin
  labels: {{- include "dorsal.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [create, update, patch, delete, deletecollection, manage]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/scale], verbs: [get, update, patch]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/functions], verbs: [create]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [get, list, watch, delete, deletecollection]}
{{- end }}
