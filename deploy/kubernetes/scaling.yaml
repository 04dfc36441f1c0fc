apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: oddear-worker
spec:
  scaleTargetRef:
    name: oddear-worker
  minReplicaCount: 1
  # Workers beyond the audio topic's partitions would have nothing to do.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, and lag is near zero whenever there are enough workers.
        scaleUp:
          policies: [{type: Pods, value: 2, periodSeconds: 120}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 900}]
  triggers:
    # Not the consumer group's lag: open clips hold its offsets back even when nothing waits.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        query: sum(avg_over_time(oddear_lag_records{stage="analyse"}[2m]))
        threshold: "500"
