{{- if and (eq .Values.mode "managed-by") .Values.managedBy.policy.enabled -}}
{{- $apiVersion := "" -}}
{{- range list "v1alpha1" "v1beta1" "v1" -}}
  {{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
    {{- $apiVersion = printf "admissionregistration.k8s.io/%s" . -}}
  {{- end -}}
{{- end -}}
{{- if not $apiVersion -}}
  {{- fail (cat
    "managedBy.policy.enabled is set, but this server does not serve MutatingAdmissionPolicy."
    "Turn it off and put spec.managedBy in each Job, or start kube-apiserver with"
    "--feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true"
    "(v1alpha1 on 1.33). `helm template` asks no server: give it"
    "--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy"
  ) -}}
{{- end -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "oarsman.name" . }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  matchConditions:
    - {name: names-no-manager, expression: "!has(object.spec.managedBy)"}
  # If the policy fails, upstream runs the Job.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/managedBy", value: {{ quote .Values.managedBy.name }}}]'
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "oarsman.name" . }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  policyName: {{ include "oarsman.name" . }}
  matchResources:
    namespaceSelector:
      matchLabels:
        {{ quote .Values.managedBy.policy.namespaceLabel }}: "true"
        {{- with .Values.watchNamespace }}
        # Elsewhere nothing would run the Job.
        kubernetes.io/metadata.name: {{ quote . }}
        {{- end }}
{{- end }}
