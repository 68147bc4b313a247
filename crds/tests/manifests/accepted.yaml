# Manifests near the edge that both `kubectl apply` and `dorsal run` accept, each on its own.
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns:
    - {name: a, type: boolean}
    - {name: b, type: SmallInt}
    - {name: c, type: INTEGER}
    - {name: d, type: BIGINT}
    - {name: e, type: REAL}
    - {name: f, type: DOUBLE}
    - {name: g, type: "decimal(38, 38)"}
    - {name: h, type: VARCHAR}
    - {name: i, type: BYTEA}
    - {name: j, type: DATE}
    - {name: k, type: TIME}
    - {name: l, type: TIMESTAMP}
    - {name: m, type: timestamptz}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: daily-bars}
spec:
  columns: [{name: "y", type: DATE, nullable: no}]
  partitionBy:
  sortBy: ~
  replicationFactor: 5
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, unit: Hour, timeZone: America/New_York}, {column: k, type: Hash, buckets: 8}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMPTZ}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: UTC}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Value, unit: Month}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: BIGINT}]
  partitionBy: [{column: k, type: Range, bounds: ["-5", "9", "10", "9223372036854775808"]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DOUBLE}]
  partitionBy: [{column: k, type: Range, bounds: ["-inf", ".5", "2", "1e3", Infinity]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: "DECIMAL(9,2)"}]
  partitionBy: [{column: k, type: Range, bounds: ["-0.5", "9", "10.25"]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: VARCHAR}]
  partitionBy: [{column: k, type: Range, bounds: ["", M, a]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Range, bounds: [2023-12-31, 2024-02-29]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIME}]
  partitionBy: [{column: k, type: Range, bounds: ["09:30", "16:00:00.5"]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Range, bounds: [2024-03-01, "2024-03-01 09:30:00", "2024-03-01T10:00:00Z"]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMPTZ}]
  partitionBy: [{column: k, type: Range, bounds: ["2024-03-01T11:00:00+01:00", "2024-03-01T10:00:00-05:00"]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: VARCHAR}]
  partitionBy: [{column: k, type: List, lists: [[SE, "NO"], [DK]]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: List, lists: [["1", "-2"]]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: BOOLEAN}]
  partitionBy: [{column: k, type: List, lists: [["true"], ["FALSE"]]}]
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: 1.daily, labels: {app.kubernetes.io/name: x}}
spec:
  sql: SELECT 1
  parameters: {day: 2024-03-01, size: 1_000, ratio: 0.5, strict: yes, "n": 5, unset: null}
  cancel: off
  priority: 0
  parallelism: 1024
  backoffLimit: 0
  activeDeadlineSeconds: 9223372036854775807
  ttlSecondsAfterFinished: 0
  after: [a, b.c]
---
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
---
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  workers: 5
  storage: {size: 1.5Ti, storageClassName: fast}
  resources: {requests: {cpu: 500m}, limits: {cpu: 2, memory: 4Gi}}
  scheduler: {threads: 2, maxRunningJobs: 1, lendIdleThreads: true}
  tolerations: [{key: a, operator: Exists}]
  podAnnotations: {a: b}
  sources:
    - {name: ticks, s3: {bucket: market, prefix: ticks/, endpoint: "http://s3:8333", region: us-east-1, secretName: s3}}
    - {name: drop, persistentVolumeClaim: {claimName: drop}}
    - {name: samples, configMap: {name: samples}}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: load}
spec:
  load:
    table: trades
    source: ticks
    paths: ["2024-03-01/*.parquet", a..b.csv]
    csv: {header: false, delimiter: ";", columns: [ts, price], timestampFormat: "%Y%m%d %H%M%S"}
    compression: none
    replace: trade_date = '2024-03-01'
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: kept}
spec:
  columns: [{name: day, type: date}]
  retention: {column: day, days: 400}
---
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata: {name: s}
spec:
  schedule: "5/15 9-16 * * MON-FRI"
  timeZone: Asia/Kolkata
  jobTemplate:
    metadata: {labels: {team: risk}}
    spec: {parameters: {limit: 3}, mapReduce: {source: SELECT 1, python: pass}}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: keyed}
spec:
  columns: [{name: k, type: INTEGER}, {name: d, type: DATE}]
  partitionBy: [{column: d, type: Value}]
  key: {columns: [k, d]}
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER, renamedFrom: j}]
  droppedColumns: [old]
  partitionRows: 1000
---
apiVersion: dorsal.dev/v1alpha1
kind: View
metadata: {name: v}
spec:
  sql: SELECT 1
  columns: [one]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec: {columns: [{name: k, type: INTEGER}], history: 1d12h}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, asOf: 5000000000}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, asOf: 2026-03-02T09:30:00Z}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {restore: {source: vault, path: nightly, table: t, into: old_t}}
---
apiVersion: dorsal.dev/v1alpha1
kind: Backup
metadata: {name: b}
spec: {destination: vault, schedule: 0 2 * * *, timeZone: Asia/Tokyo, keepLast: 7}
---
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {restore: {source: vault, path: nightly, backup: 20260302T020000Z}}
