{{- $name := include "oarsman.name" . -}}
{{- $permissions := .Files.Get "files/permissions.yaml" | fromYaml -}}
{{- $command := include "oarsman.command" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
{{- range $controller := include "oarsman.controllers" . | splitList "," }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $controller }}
  labels: {{- include "oarsman.labels" $ | nindent 4 }}
rules: {{- index $permissions $controller $command | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ $controller }}
  labels: {{- include "oarsman.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-{{ $controller }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- /* One Role in each namespace that has a Lease of interest: its own, and in replace mode upstream's. */}}
{{- $own := $.Values.leases.namespace }}
{{- $namespaces := dict "shadow" (list) "assist" (list $own) "managed-by" (list $own) "replace" (list $own "kube-system" | uniq) }}
{{- range $namespace := get $namespaces $.Values.mode }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-{{ $controller }}-lease
  namespace: {{ $namespace | quote }}
  labels: {{- include "oarsman.labels" $ | nindent 4 }}
rules:
  {{- if eq $namespace $own }}
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "oarsman.lease" (list $ $controller) }}]
    verbs: [get, watch, update]
  {{- if eq $.Values.mode "replace" }}
  # For the probe, which shows whether upstream's controller is on, and its control.
  {{- $owners := first (index $permissions $controller "run") }}
  {{- $plural := first $owners.resources }}
  - apiGroups: [{{ first $owners.apiGroups }}]
    resources: [{{ $plural }}]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    resourceNames: [{{ include "oarsman.lease" (list $ $controller) }}-probe]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    resourceNames: [{{ include "oarsman.lease" (list $ $controller) }}-probe]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- if and (eq $.Values.mode "replace") (eq $namespace "kube-system") }}
  # A new holder shows that upstream has restarted, perhaps with other flags.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager]
    verbs: [get, watch]
  # For upstream's flags.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-{{ $controller }}-lease
  namespace: {{ $namespace | quote }}
  labels: {{- include "oarsman.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-{{ $controller }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
