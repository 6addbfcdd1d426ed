apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account
  - job
  - statefulset
  - replicaset
  # For the controllers that run only when --controllers names them:
  # - deployment
  # - cronjob
  # - daemonset
