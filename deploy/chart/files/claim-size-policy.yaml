# Turns a larger size in a StatefulSet's volumeClaimTemplates, which the server would refuse, into the annotation
# oarsman/claim-size.<template>, and keeps the template as it was.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: oarsman-claim-size
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE]}
  matchConditions:
    - name: keeps-its-claim-templates
      expression: >-
        has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) &&
        object.spec.volumeClaimTemplates.map(t, t.metadata.name) == oldObject.spec.volumeClaimTemplates.map(t, t.metadata.name)
  variables:
    - name: asked
      expression: object.spec.volumeClaimTemplates.map(t, t.spec.resources.requests["storage"])
    - name: stored
      expression: oldObject.spec.volumeClaimTemplates.map(t, t.spec.resources.requests["storage"])
    - name: larger
      expression: >-
        oldObject.spec.volumeClaimTemplates.transformList(i, t,
          quantity(variables.asked[i]).isGreaterThan(quantity(variables.stored[i])), i)
    - name: annotation
      expression: object.spec.volumeClaimTemplates.map(t, "oarsman/claim-size." + t.metadata.name)
    - name: given
      expression: variables.annotation.map(name, object.metadata.?annotations[?name].orValue(""))
    # An annotation that asks for more stays.
    - name: raised
      expression: >-
        variables.larger.filter(i, !isQuantity(variables.given[i]) ||
          quantity(variables.asked[i]).isGreaterThan(quantity(variables.given[i])))
  # If the policy fails, the server refuses the edit as it always has.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.metadata.annotations) || size(variables.larger) == 0
            ? []
            : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.raised.map(i, JSONPatch{
            op: "add",
            path: "/metadata/annotations/" + jsonpatch.escapeKey(variables.annotation[i]),
            value: variables.asked[i]
          }) + variables.larger.map(i, JSONPatch{
            op: "replace",
            path: "/spec/volumeClaimTemplates/" + string(i) + "/spec/resources/requests/storage",
            value: variables.stored[i]
          })
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: oarsman-claim-size
spec:
  policyName: oarsman-claim-size
