# The roles of all six controllers. oarsman.yaml is no part of this: it goes onto each control-plane node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - ../rbac/deployment
  - ../rbac/cronjob
  - ../rbac/daemonset
