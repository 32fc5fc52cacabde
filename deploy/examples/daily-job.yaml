apiVersion: carbonaware.bide.dev/v1
kind: CarbonAwareDailyJob
metadata:
  name: nightly-report
spec:
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
          - {name: report, image: report:1.0}
