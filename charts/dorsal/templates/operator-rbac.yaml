{{- $name := include "dorsal.name" . -}}
{{- $account := dict "kind" "ServiceAccount" "name" (printf "%s-operator" $name) "namespace" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dorsal.labels" . | nindent 4 }}
---
# What the operator does in the namespaces that it serves. It can list no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-operator
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [dorsal.dev], resources: [partitiontables], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [dorsal.dev], resources: [jobs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [dorsal.dev], resources: [views, scheduledjobs, backups], verbs: [list, watch]}
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [get, list, watch, create]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [list, watch, delete]}
  - {apiGroups: [dorsal.dev], resources: [partitiontables/status, views/status, jobs/status, scheduledjobs/status, backups/status, workerpools/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [services, serviceaccounts], verbs: [get, create, patch]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, {{ .Values.networkPolicy.enabled | ternary "create, patch" "delete" }}]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: [get, {{ empty (include "dorsal.monitorsEachPool" .) | ternary "delete" "create, patch" }}]
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create, patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Kubernetes lets it grant workers and clients only the rights that it holds itself.
  - {apiGroups: [dorsal.dev], resources: [jobs], verbs: [get]}
  - {apiGroups: [dorsal.dev], resources: [jobs/status], verbs: [update]}
  - {apiGroups: [dorsal.dev], resources: [workerpools], verbs: [read, write]}
  - {apiGroups: [dorsal.dev], resources: [workerpools/tables], verbs: [create]}
  - {apiGroups: [dorsal.dev], resources: [sessions], verbs: [get, create]}
  - {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, patch]}
{{- range .Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $name }}-operator
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "dorsal.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-operator}
subjects: [{{ toJson $account }}]
{{- end }}
---
# What it does outside any namespace: read the nodes' zones and health, and the volumes and classes of claims.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-operator-cluster
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  {{- if not .Values.watchNamespaces }}
  # It lists each pool's workers in this one binding.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [{{ $name }}-reviewer], verbs: [get, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}-reviewer], verbs: [bind]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-operator-cluster
  labels: {{- include "dorsal.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-operator-cluster}
subjects: [{{ toJson $account }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dorsal.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}-operator], verbs: [get, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "dorsal.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader-election}
subjects: [{{ toJson $account }}]
