# One worker for each 10 waiting messages, and at most 20 x pace workers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: thumbnails
spec:
  scaleTargetRef:
    name: thumbnails
  maxReplicaCount: 20
  # If the queue or the operator cannot be read, run this many.
  fallback:
    failureThreshold: 3
    replicas: 10
  advanced:
    scalingModifiers:
      formula: min(backlog / 10, 20 * pace)
      target: "1"
      metricType: AverageValue
  triggers:
  - type: rabbitmq
    name: backlog
    metadata:
      hostFromEnv: RABBITMQ_URL
      queueName: thumbnails
      mode: QueueLength
      value: "10"
  - type: metrics-api
    name: pace
    metadata:
      url: http://bide-operator.bide-system.svc:8080/v1/zones/DE?floor=0.1
      valueLocation: pace
      targetValue: "1"
