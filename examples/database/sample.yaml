apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  image: example.com/database:1
  replicas: 2
  settingsSecret: orders-settings
  schemaVersion: 1
