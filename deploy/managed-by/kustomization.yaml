apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Its own account and roles, so that removing it cannot break ../replace.
nameSuffix: -managed
resources:
  - ../rbac/account
  - ../rbac/job
  - deployment.yaml
  - disruption-budget.yaml
images:
  - name: oarsman
    newName: oarsman
    newTag: 0.2.0
