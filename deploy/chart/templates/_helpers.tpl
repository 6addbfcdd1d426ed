{{/* The name of what is the same in every mode. */}}
{{- define "oarsman.release" -}}
{{- contains "oarsman" .Release.Name | ternary .Release.Name (printf "%s-oarsman" .Release.Name) -}}
{{- end -}}

{{/*
The name of the workload, its account and its roles. Each mode has its own, so that a change of mode never edits a
selector, and never lends a shadow pod the right to write.
*/}}
{{- define "oarsman.name" -}}
{{- include "oarsman.release" . -}}
{{- get (dict "assist" "-assist" "shadow" "-shadow" "replace" "" "managed-by" "-managed") .Values.mode -}}
{{- end -}}

{{- define "oarsman.releaseSelector" -}}
app.kubernetes.io/name: oarsman
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "oarsman.selector" -}}
{{ include "oarsman.releaseSelector" . }}
app.kubernetes.io/component: {{ .Values.mode }}
{{- end -}}

{{- define "oarsman.labels" -}}
{{ include "oarsman.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root and a map of further labels. */}}
{{- define "oarsman.labelsWith" -}}
{{- merge (include "oarsman.labels" (first .) | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}

{{/* The controllers that run, with commas between them. */}}
{{- define "oarsman.controllers" -}}
{{- $fixed := dict "managed-by" "job" "assist" "job,statefulset,replicaset,deployment,cronjob,daemonset" -}}
{{- get $fixed .Values.mode | default (join "," .Values.controllers) -}}
{{- end -}}

{{/* The subcommand. */}}
{{- define "oarsman.command" -}}
{{- has .Values.mode (list "shadow" "assist") | ternary .Values.mode "run" -}}
{{- end -}}

{{/* Takes the root and a controller. Must agree with the controller's `lease_suffix`. */}}
{{- define "oarsman.lease" -}}
{{- $values := (first .).Values -}}
{{- $values.leases.prefix }}{{ if eq $values.mode "assist" }}-assist{{ end }}-{{ last . -}}
{{- if eq $values.mode "managed-by" -}}
-{{ regexReplaceAll "[^a-z0-9]" (lower $values.managedBy.name) "-" }}-{{ include "oarsman.fnv1" $values.managedBy.name }}
{{- end -}}
{{- end -}}

{{/* A string's 32-bit FNV-1 hash, in hexadecimal. Templates have no XOR, so it flips one bit at a time. */}}
{{- define "oarsman.fnv1" -}}
{{- $text := . -}}
{{- $hash := 2166136261 -}}
{{- range $at := until (len $text) -}}
  {{- $hash = mod (mul $hash 16777619) 4294967296 -}}
  {{- range $bit := list 1 2 4 8 16 32 64 128 -}}
    {{- if mod (div (index $text $at) $bit) 2 -}}
      {{- $hash = eq (mod (div $hash $bit) 2) 1 | ternary (sub $hash $bit) (add $hash $bit) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- printf "%08x" $hash -}}
{{- end -}}

{{/* Refuses what the schema cannot refuse with a useful message. */}}
{{- define "oarsman.validate" -}}
{{- if eq .Values.managedBy.name "kubernetes.io/job-controller" -}}
  {{- fail "managedBy.name is upstream's own name. To take its place, use mode=replace." -}}
{{- end -}}
{{- if and (eq .Values.mode "replace") .Values.metrics.loopback .Values.podMonitor.enabled -}}
  {{- fail "Prometheus cannot reach a loopback port: turn off metrics.loopback or podMonitor.enabled." -}}
{{- end -}}
{{- if and (eq .Values.mode "replace") (has "daemonset" .Values.controllers) -}}
  {{- fail "mode=replace is itself a DaemonSet, so it cannot run the daemonset controller: nothing would create its own pods. Use the static pod of docs/daemonset.md." -}}
{{- end -}}
{{- if and (eq .Values.mode "replace") (has "cronjob" .Values.controllers) (not .Values.cronTimeZone) -}}
  {{- fail "The cronjob controller needs cronTimeZone: the zone in which kube-controller-manager runs, most often UTC. A wrong one doubles or loses runs." -}}
{{- end -}}
{{- $values := dict
  "--controllers" "controllers"
  "--cron-time-zone" "cronTimeZone"
  "--namespace" "watchNamespace"
  "-n" "watchNamespace"
  "--job-managed-by" "mode=managed-by and managedBy.name"
  "--leader-elect-resource-name" "leases.prefix"
  "--leader-elect-resource-namespace" "leases.namespace"
  "--metrics-bind-address" "metrics.port"
  "--upstream" "upstream"
  "--log-format" "logFormat"
-}}
{{- range $argument := .Values.extraArgs -}}
  {{- with get $values (splitList "=" $argument | first) -}}
    {{- fail (printf "extraArgs has %s, a flag that the chart sets. Set %s in its place." $argument .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The newest version in which the server has MutatingAdmissionPolicy. Takes the context, and the value that needs it. */}}
{{- define "oarsman.policyApiVersion" -}}
{{- $context := first . -}}
{{- $apiVersion := "" -}}
{{- range list "v1alpha1" "v1beta1" "v1" -}}
  {{- if $context.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
    {{- $apiVersion = printf "admissionregistration.k8s.io/%s" . -}}
  {{- end -}}
{{- end -}}
{{- if not $apiVersion -}}
  {{- fail (cat
    (last .) "is set, but this server does not serve MutatingAdmissionPolicy."
    "Turn it off, or start kube-apiserver with"
    "--feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true"
    "(v1alpha1 on 1.33). `helm template` asks no server: give it"
    "--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy"
  ) -}}
{{- end -}}
{{- $apiVersion -}}
{{- end -}}
