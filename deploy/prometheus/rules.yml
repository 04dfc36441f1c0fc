# The health of oddear itself, and of a fleet as a whole. One device's incidents are on
# oddear.alerts. Only OddearWorkerDown needs the scrape job to be named oddear.
groups:
  - name: oddear
    rules:
      - alert: OddearNoWorker
        expr: absent(oddear_ready == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker is ready, so no audio is being judged.

      - alert: OddearWorkerDown
        expr: up{job="oddear"} == 0 or oddear_ready == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is down or not ready; its /readyz and its log say why."

      - alert: OddearWorkerStalled
        expr: time() - oddear_last_progress_timestamp_seconds > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} makes no progress in {{ $labels.stage }}."

      # In time, since a record may hold 20 ms of audio or half an hour.
      - alert: OddearLagging
        expr: |
          sum by (stage) (oddear_lag_records)
            > 60 * sum by (stage) (rate(oddear_records_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over a minute of work waits for {{ $labels.stage }}; add workers.

      - alert: OddearRecordsExpired
        expr: sum by (stage) (increase(oddear_expired_records_total[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: Kafka deleted records before {{ $labels.stage }} read them; raise its retention.

      - alert: OddearRejects
        expr: |
          sum(rate(oddear_rejects_total[10m]))
            > 0.01 * sum(rate(oddear_records_total{stage="analyse"}[10m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 1 % of audio records are rejected; see `oddear tail --show rejected`.

      # The age is in seconds of audio, which a large group gathers quickly; hence the wait.
      - alert: OddearBaselineStale
        expr: |
          max by (group) (oddear_baseline_age_seconds) > 86400
            unless max by (group) (oddear_baseline_frozen) > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: The baseline of {{ $labels.group }} is not frozen, yet has stopped being refitted.

      - alert: OddearAnomalySurge
        expr: |
          sum by (group) (increase(oddear_anomalies_total[15m]))
            > 0.2 * sum by (group) (increase(oddear_clips_total[15m]))
          and sum by (group) (increase(oddear_anomalies_total[15m])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over a fifth of the clips of {{ $labels.group }} are anomalous.

      - alert: OddearDevicesOffline
        expr: max by (group) (oddear_offline_devices) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} device(s) of {{ $labels.group }} are offline."
