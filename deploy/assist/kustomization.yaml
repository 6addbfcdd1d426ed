apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - roles.yaml
  - deployment.yaml
images:
  - name: oarsman
    newName: oarsman
    newTag: 0.2.0
