# Dorsal's alerts, as a rule file for Prometheus. Each has an entry in docs/runbooks.md.
groups:
  - name: dorsal
    rules:
      - alert: DorsalDataUnavailable
        expr: |
          max by (pool_namespace, pool, table) (dorsal_table_unavailable_partitions) > 0
          unless on (pool_namespace, pool) dorsal_pool_suspended == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Part of a table cannot be read.
          description: >-
            No answering worker of pool {{ $labels.pool_namespace }}/{{ $labels.pool }} holds
            {{ $value }} partitions of table {{ $labels.table }}.

      - alert: DorsalDataUnderReplicated
        expr: |
          max by (pool_namespace, pool, table) (dorsal_table_under_replicated_partitions) > 0
          unless on (pool_namespace, pool) dorsal_pool_suspended == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Part of a table has too few replicas.
          description: >-
            Pool {{ $labels.pool_namespace }}/{{ $labels.pool }} has yet to rebuild
            {{ $value }} partitions of table {{ $labels.table }}.

      - alert: DorsalPoolNotReady
        expr: |
          max by (pool_namespace, pool) (dorsal_pool_ready) == 0
          unless on (pool_namespace, pool) dorsal_pool_suspended == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pool has not been Ready for 15 minutes.
          description: See why with `kubectl describe dpool {{ $labels.pool }} -n {{ $labels.pool_namespace }}`.

      # The second half is for damage that a new pod finds before it is first scraped.
      - alert: DorsalCorruption
        expr: |
          max by (pool_namespace, pool, worker) (
            increase(dorsal_checksum_failures_total[1h]) > 0
            or (dorsal_checksum_failures_total > 0 unless dorsal_checksum_failures_total offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: A worker has found damaged files.
          description: The disk of {{ $labels.pool_namespace }}/{{ $labels.worker }} may be failing.

      - alert: DorsalVolumeFillingUp
        expr: |
          min by (pool_namespace, pool, worker) (
            dorsal_volume_free_bytes / dorsal_volume_size_bytes < 0.15
            or (
              dorsal_volume_free_bytes / dorsal_volume_size_bytes < 0.4
              and predict_linear(dorsal_volume_free_bytes[6h], 86400) < 0
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A volume is nearly full, or will be full within a day.
          description: >-
            The volume of {{ $labels.pool_namespace }}/{{ $labels.worker }} is
            {{ $value | humanizePercentage }} free.

      # A Job that is after a long one is meant to wait.
      - alert: DorsalJobsWaiting
        expr: |
          max by (pool_namespace, pool, reason) (dorsal_job_longest_wait_seconds{reason!="WaitingForJobs"}) > 1800
          unless on (pool_namespace, pool) dorsal_pool_suspended == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Job has waited for over half an hour.
          description: >-
            A Job in pool {{ $labels.pool_namespace }}/{{ $labels.pool }} is {{ $labels.reason }},
            {{ $value | humanizeDuration }} after it was made.

      - alert: DorsalJobsFailing
        expr: |
          sum by (pool_namespace, pool) (increase(dorsal_jobs_ended_total{kind="Job", phase="Failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs have failed in the last half hour.
          description: >-
            List them with `kubectl get djob -n {{ $labels.pool_namespace }} -o wide
            --field-selector spec.pool={{ $labels.pool }},status.phase=Failed`.

      - alert: DorsalScheduleNotKept
        expr: sum by (pool_namespace, pool) (dorsal_scheduled_jobs{state=~"Behind|Stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A ScheduledJob has not made a run that is due.
          description: See `kubectl get sjob -n {{ $labels.pool_namespace }} -o wide`.

      - alert: DorsalBackupTooOld
        expr: |
          time() - max by (pool_namespace, pool, backup) (dorsal_backup_overdue_timestamp_seconds > 0) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last good backup is too old.
          description: >-
            Backup {{ $labels.pool_namespace }}/{{ $labels.backup }} has been overdue for
            {{ $value | humanizeDuration }}.

      - alert: DorsalStreamLagging
        expr: max by (pool_namespace, pool) (dorsal_stream_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A stream is behind its table.
          description: >-
            A stream in pool {{ $labels.pool_namespace }}/{{ $labels.pool }} is
            {{ $value | humanizeDuration }} behind.

      # It is renewed when a third is left.
      - alert: DorsalCertificateExpiring
        expr: |
          min by (pool_namespace, pool, worker) (
            dorsal_certificate_expiry_timestamp_seconds - time() < dorsal_certificate_lifetime_seconds / 6
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker's certificate is overdue for renewal.
          description: >-
            The certificate of {{ $labels.pool_namespace }}/{{ $labels.worker }} has
            {{ $value | humanizeDuration }} left.

      - alert: DorsalOperatorAbsent
        expr: absent(dorsal_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Dorsal operator leads, or none is scraped.
          description: No Job starts, no pod is replaced, and the alerts about tables, pools and Jobs cannot fire.
