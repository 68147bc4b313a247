# For `promtool test rules`. In each case one series should raise the alert, and the others only look as if they might.
rule_files: [../charts/dorsal/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a suspended pool's partitions are meant to be unavailable
    interval: 1m
    input_series:
      - {series: 'dorsal_table_unavailable_partitions{pool_namespace="n", pool="p", table="t"}', values: 0 3x5 0}
      - {series: 'dorsal_table_unavailable_partitions{pool_namespace="n", pool="asleep", table="u"}', values: 9x10}
      - {series: 'dorsal_pool_suspended{pool_namespace="n", pool="p"}', values: 0x10}
      - {series: 'dorsal_pool_suspended{pool_namespace="n", pool="asleep"}', values: 1x10}
    alert_rule_test:
      - {alertname: DorsalDataUnavailable, eval_time: 2m}
      - alertname: DorsalDataUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, pool_namespace: "n", pool: p, table: t}
            exp_annotations:
              summary: Part of a table cannot be read.
              description: No answering worker of pool n/p holds 3 partitions of table t.
      - {alertname: DorsalDataUnavailable, eval_time: 7m}

  - name: a repair gets a quarter of an hour, even across a change of leader
    interval: 1m
    input_series:
      - {series: 'dorsal_table_under_replicated_partitions{pool_namespace="n", pool="p", table="t", pod="a"}', values: 8x8 stale}
      - {series: 'dorsal_table_under_replicated_partitions{pool_namespace="n", pool="p", table="t", pod="b"}', values: _x9 5x20}
      - {series: 'dorsal_table_under_replicated_partitions{pool_namespace="n", pool="p", table="mended"}', values: 8x10 0x20}
    alert_rule_test:
      - {alertname: DorsalDataUnderReplicated, eval_time: 14m}
      - alertname: DorsalDataUnderReplicated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, table: t}
            exp_annotations:
              summary: Part of a table has too few replicas.
              description: Pool n/p has yet to rebuild 5 partitions of table t.

  - name: a pool that stays unready
    interval: 1m
    input_series:
      - {series: 'dorsal_pool_ready{pool_namespace="n", pool="p"}', values: 0x20}
      - {series: 'dorsal_pool_ready{pool_namespace="n", pool="rolling"}', values: 0x10 1x10}
      - {series: 'dorsal_pool_ready{pool_namespace="n", pool="asleep"}', values: 0x20}
      - {series: 'dorsal_pool_suspended{pool_namespace="n", pool="asleep"}', values: 1x20}
    alert_rule_test:
      - {alertname: DorsalPoolNotReady, eval_time: 14m}
      - alertname: DorsalPoolNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p}
            exp_annotations:
              summary: A pool has not been Ready for 15 minutes.
              description: See why with `kubectl describe dpool p -n n`.

  - name: damage is reported for an hour, also if it was found before the first scrape
    interval: 1m
    input_series:
      - {series: 'dorsal_checksum_failures_total{pool_namespace="n", pool="p", worker="at-start"}', values: 2x200}
      - {series: 'dorsal_checksum_failures_total{pool_namespace="n", pool="p", worker="later"}', values: 0x100 1x100}
    alert_rule_test:
      - alertname: DorsalCorruption
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, worker: at-start}
            exp_annotations:
              summary: A worker has found damaged files.
              description: The disk of n/at-start may be failing.
      - {alertname: DorsalCorruption, eval_time: 90m}
      - alertname: DorsalCorruption
        eval_time: 102m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, worker: later}
            exp_annotations:
              summary: A worker has found damaged files.
              description: The disk of n/later may be failing.
      - {alertname: DorsalCorruption, eval_time: 170m}

  - name: a volume that is nearly full, and one that soon will be
    interval: 1m
    input_series:
      - {series: 'dorsal_volume_free_bytes{pool_namespace="n", pool="p", worker="full"}', values: 100x60}
      - {series: 'dorsal_volume_free_bytes{pool_namespace="n", pool="p", worker="filling"}', values: 390-1x60}
      - {series: 'dorsal_volume_free_bytes{pool_namespace="n", pool="p", worker="steady"}', values: 300x60}
      - {series: 'dorsal_volume_free_bytes{pool_namespace="n", pool="p", worker="loading"}', values: 1000-5x60}
      - {series: 'dorsal_volume_size_bytes{pool_namespace="n", pool="p", worker="full"}', values: 1000x60}
      - {series: 'dorsal_volume_size_bytes{pool_namespace="n", pool="p", worker="filling"}', values: 1000x60}
      - {series: 'dorsal_volume_size_bytes{pool_namespace="n", pool="p", worker="steady"}', values: 1000x60}
      - {series: 'dorsal_volume_size_bytes{pool_namespace="n", pool="p", worker="loading"}', values: 1000x60}
    alert_rule_test:
      - {alertname: DorsalVolumeFillingUp, eval_time: 14m}
      - alertname: DorsalVolumeFillingUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, worker: full}
            exp_annotations:
              summary: A volume is nearly full, or will be full within a day.
              description: The volume of n/full is 10% free.
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, worker: filling}
            exp_annotations:
              summary: A volume is nearly full, or will be full within a day.
              description: The volume of n/filling is 35% free.

  - name: a long wait, unless it is for another Job
    interval: 1m
    input_series:
      - {series: 'dorsal_job_longest_wait_seconds{pool_namespace="n", pool="p", reason="Queued"}', values: 0+60x60}
      - {series: 'dorsal_job_longest_wait_seconds{pool_namespace="n", pool="p", reason="WaitingForJobs"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: DorsalJobsWaiting, eval_time: 40m}
      - alertname: DorsalJobsWaiting
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, reason: Queued}
            exp_annotations:
              summary: A Job has waited for over half an hour.
              description: A Job in pool n/p is Queued, 41m 0s after it was made.

  - name: a failed Job, but not a mistyped query or a cancelled Job
    interval: 1m
    input_series:
      - {series: 'dorsal_jobs_ended_total{pool_namespace="n", pool="p", kind="Job", phase="Failed"}', values: 0x10 1x60}
      - {series: 'dorsal_jobs_ended_total{pool_namespace="n", pool="p", kind="Job", phase="Cancelled"}', values: 0+1x70}
      - {series: 'dorsal_jobs_ended_total{pool_namespace="n", pool="p", kind="Query", phase="Failed"}', values: 0+1x70}
    alert_rule_test:
      - {alertname: DorsalJobsFailing, eval_time: 10m}
      - alertname: DorsalJobsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p}
            exp_annotations:
              summary: Jobs have failed in the last half hour.
              description: List them with `kubectl get djob -n n -o wide --field-selector spec.pool=p,status.phase=Failed`.
      - {alertname: DorsalJobsFailing, eval_time: 45m}

  - name: of two certificates of twelve hours, one is renewed after eight
    interval: 1m
    input_series:
      - {series: 'dorsal_certificate_expiry_timestamp_seconds{pool_namespace="n", pool="p", worker="stale"}', values: 43200x720}
      - {series: 'dorsal_certificate_expiry_timestamp_seconds{pool_namespace="n", pool="p", worker="renewed"}', values: 43200x480 72000x240}
      - {series: 'dorsal_certificate_lifetime_seconds{pool_namespace="n", pool="p", worker="stale"}', values: 43200x720}
      - {series: 'dorsal_certificate_lifetime_seconds{pool_namespace="n", pool="p", worker="renewed"}', values: 43200x720}
    alert_rule_test:
      - {alertname: DorsalCertificateExpiring, eval_time: 10h}
      - alertname: DorsalCertificateExpiring
        eval_time: 11h
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, worker: stale}
            exp_annotations:
              summary: A worker's certificate is overdue for renewal.
              description: The certificate of n/stale has 1h 0m 0s left.

  - name: an operator that only stands by is no leader
    interval: 1m
    input_series:
      - {series: 'dorsal_operator_leader{pod="a"}', values: 1x9 stale}
      - {series: 'dorsal_operator_leader{pod="b"}', values: 0x19 1x5}
    alert_rule_test:
      - {alertname: DorsalOperatorAbsent, eval_time: 14m}
      - alertname: DorsalOperatorAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Dorsal operator leads, or none is scraped.
              description: No Job starts, no pod is replaced, and the alerts about tables, pools and Jobs cannot fire.
      - {alertname: DorsalOperatorAbsent, eval_time: 20m}

  - name: a schedule that stays behind, and not one that is suspended
    interval: 1m
    input_series:
      - {series: 'dorsal_scheduled_jobs{pool_namespace="n", pool="p", state="Behind"}', values: 0x4 1x30}
      - {series: 'dorsal_scheduled_jobs{pool_namespace="n", pool="q", state="Suspended"}', values: 1x35}
    alert_rule_test:
      - {alertname: DorsalScheduleNotKept, eval_time: 19m}
      - alertname: DorsalScheduleNotKept
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p}
            exp_annotations:
              summary: A ScheduledJob has not made a run that is due.
              description: See `kubectl get sjob -n n -o wide`.

  - name: a backup that is overdue, and neither one that is renewed nor one that is never due
    interval: 1m
    input_series:
      - {series: 'dorsal_backup_overdue_timestamp_seconds{pool_namespace="n", pool="p", backup="old"}', values: 600x30}
      - {series: 'dorsal_backup_overdue_timestamp_seconds{pool_namespace="n", pool="p", backup="new"}', values: 600+60x30}
      - {series: 'dorsal_backup_overdue_timestamp_seconds{pool_namespace="n", pool="p", backup="once"}', values: 0x30}
    alert_rule_test:
      - {alertname: DorsalBackupTooOld, eval_time: 15m}
      - alertname: DorsalBackupTooOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p, backup: old}
            exp_annotations:
              summary: The last good backup is too old.
              description: Backup n/old has been overdue for 6m 0s.

  - name: a stream that stands still
    interval: 1m
    input_series:
      - {series: 'dorsal_stream_lag_seconds{pool_namespace="n", pool="p", worker="a"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: DorsalStreamLagging, eval_time: 15m}
      - alertname: DorsalStreamLagging
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: "n", pool: p}
            exp_annotations:
              summary: A stream is behind its table.
              description: A stream in pool n/p is 16m 0s behind.
