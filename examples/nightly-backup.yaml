apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: 30 2 * * *
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            oarsman/simulate-run-time: 20m
        spec:
          restartPolicy: Never
          containers:
            - {name: backup, image: example.com/backup:1}
