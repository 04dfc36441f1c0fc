# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: one ready worker is enough
    interval: 1m
    input_series:
      - {series: 'oddear_ready{instance="a"}', values: 0x20}
      - {series: 'oddear_ready{instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: OddearNoWorker, eval_time: 9m}
      - {alertname: OddearNoWorker, eval_time: 11m}
      - alertname: OddearNoWorker
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is ready, so no audio is being judged.

  - name: a worker that cannot be scraped is down, and one that restarts is not
    interval: 1m
    input_series:
      - {series: 'up{job="oddear", instance="a"}', values: 1 0x20}
      - {series: 'up{job="oddear", instance="b"}', values: 1x20}
      - {series: 'oddear_ready{job="oddear", instance="b"}', values: 1x5 0x2 1x12}
    alert_rule_test:
      - {alertname: OddearWorkerDown, eval_time: 4m}
      - alertname: OddearWorkerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: oddear, instance: a, severity: warning}
            exp_annotations:
              summary: a is down or not ready; its /readyz and its log say why.

  - name: a stage whose progress stops is stalled
    interval: 1m
    input_series:
      - {series: 'oddear_last_progress_timestamp_seconds{instance="a", stage="analyse"}', values: 0+60x20}
      - {series: 'oddear_last_progress_timestamp_seconds{instance="a", stage="judge"}', values: 0+60x5 300x15}
    alert_rule_test:
      - {alertname: OddearWorkerStalled, eval_time: 7m}
      - alertname: OddearWorkerStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, stage: judge, severity: critical}
            exp_annotations:
              summary: a makes no progress in judge.

  - name: lag counts against the rate of work
    interval: 1m
    input_series:
      - {series: 'oddear_lag_records{stage="analyse"}', values: 200x30}
      - {series: 'oddear_records_total{stage="analyse"}', values: 0+60x30}
      - {series: 'oddear_lag_records{stage="judge"}', values: 5000x30}
      - {series: 'oddear_records_total{stage="judge"}', values: 0+60000x30}
    alert_rule_test:
      - {alertname: OddearLagging, eval_time: 9m}
      - alertname: OddearLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {stage: analyse, severity: warning}
            exp_annotations:
              summary: Over a minute of work waits for analyse; add workers.

  - name: any expired record is a loss
    interval: 1m
    input_series:
      - {series: 'oddear_expired_records_total{stage="analyse"}', values: 0x5 3x90}
    alert_rule_test:
      - {alertname: OddearRecordsExpired, eval_time: 5m}
      - {alertname: OddearRecordsExpired, eval_time: 80m}
      - alertname: OddearRecordsExpired
        eval_time: 7m
        exp_alerts:
          - exp_labels: {stage: analyse, severity: critical}
            exp_annotations:
              summary: Kafka deleted records before analyse read them; raise its retention.

  - name: rejects count as a share of records
    interval: 1m
    input_series:
      - {series: 'oddear_records_total{stage="analyse"}', values: 0+1000x60}
      - {series: 'oddear_rejects_total{cause="decode"}', values: 0+1x30 30+100x29}
    alert_rule_test:
      - {alertname: OddearRejects, eval_time: 30m}
      - alertname: OddearRejects
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1 % of audio records are rejected; see `oddear tail --show rejected`.

  - name: a baseline is stale unless it is refitted or frozen
    interval: 5m
    input_series:
      - {series: 'oddear_baseline_age_seconds{group="stuck"}', values: 0+3000x400}
      - {series: 'oddear_baseline_age_seconds{group="busy"}', values: 0+3000x200 0+3000x200}
      - {series: 'oddear_baseline_age_seconds{group="frozen"}', values: 0+3000x400}
      - {series: 'oddear_baseline_frozen{group="frozen"}', values: 1x400}
      - {series: 'oddear_baseline_frozen{group="stuck"}', values: 0x400}
    alert_rule_test:
      - {alertname: OddearBaselineStale, eval_time: 24h}
      - alertname: OddearBaselineStale
        eval_time: 28h
        exp_alerts:
          - exp_labels: {group: stuck, severity: warning}
            exp_annotations:
              summary: The baseline of stuck is not frozen, yet has stopped being refitted.

  - name: a surge is both a large share and more than a few
    interval: 1m
    input_series:
      - {series: 'oddear_clips_total{group="loud"}', values: 0+10x60}
      - {series: 'oddear_anomalies_total{group="loud"}', values: 0x30 0+5x29}
      - {series: 'oddear_clips_total{group="large"}', values: 0+1000x60}
      - {series: 'oddear_anomalies_total{group="large"}', values: 0+10x60}
      - {series: 'oddear_clips_total{group="tiny"}', values: 0x45 2x14}
      - {series: 'oddear_anomalies_total{group="tiny"}', values: 0x45 2x14}
    alert_rule_test:
      - {alertname: OddearAnomalySurge, eval_time: 30m}
      - alertname: OddearAnomalySurge
        eval_time: 55m
        exp_alerts:
          - exp_labels: {group: loud, severity: warning}
            exp_annotations:
              summary: Over a fifth of the clips of loud are anomalous.

  - name: devices that stay offline are counted
    interval: 1m
    input_series:
      - {series: 'oddear_offline_devices{group="cats"}', values: 0 2x20}
      - {series: 'oddear_offline_devices{group="dogs"}', values: 0x5 1x2 0x12}
    alert_rule_test:
      - {alertname: OddearDevicesOffline, eval_time: 4m}
      - alertname: OddearDevicesOffline
        eval_time: 8m
        exp_alerts:
          - exp_labels: {group: cats, severity: warning}
            exp_annotations:
              summary: 2 device(s) of cats are offline.
