apiVersion: batch/v1
kind: CronJob
metadata:
  name: reindex
  labels:
    carbonaware.bide.dev/enabled: "true"
  annotations:
    carbonaware.bide.dev/within: 12h
    carbonaware.bide.dev/watts: "300"
spec:
  schedule: 0 2 * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
          - {name: reindex, image: reindex:1.0}
