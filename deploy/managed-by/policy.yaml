# Optional, so not in kustomization.yaml. Gives oarsman the new Jobs of namespaces labelled oarsman/manage-jobs=true.
# Both objects need the version that `kubectl api-resources | grep MutatingAdmissionPolicy` shows.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: oarsman-managed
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
        expression: '[JSONPatch{op: "add", path: "/spec/managedBy", value: "oarsman/job"}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: oarsman-managed
spec:
  policyName: oarsman-managed
  matchResources:
    namespaceSelector:
      matchLabels: {oarsman/manage-jobs: "true"}
