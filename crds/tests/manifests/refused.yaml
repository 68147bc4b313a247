# Manifests that both `kubectl apply` and `dorsal run` refuse. Split the file at lines of `---` and skip
# this part. Each case opens with the field that the error must name.
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: my_table}
spec:
  columns: [{name: k, type: INTEGER}]
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: 1st}
spec:
  columns: [{name: k, type: INTEGER}]
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: a.b}
spec:
  columns: [{name: k, type: INTEGER}]
---
# field: spec.columns
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  sortBy: []
---
# field: spec.columns
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: []
---
# field: spec.columns[1]
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}, {name: k, type: DATE}]
---
# field: spec.columns[0].name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: y, type: DOUBLE}]
---
# field: spec.columns[0].name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: "", type: DOUBLE}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TEXT}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DECIMAL}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: "DECIMAL(39,2)"}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: "DECIMAL(4,5)"}]
---
# field: spec.columns[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DECIMAL(9,2)}]
---
# field: spec.columns[0].nullable
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE, nullable: "false"}]
---
# field: spec.partitionby
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionby: []
---
# field: spec.retention
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  retention: {column: k, days: 1}
---
# field: spec.pool
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  pool: My_Pool
---
# field: spec.replicationFactor
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  replicationFactor: 0
---
# field: spec.replicationFactor
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  replicationFactor: 6
---
# field: spec.replicationFactor
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  replicationFactor: "2"
---
# field: spec.key
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}, {name: d, type: DATE}]
  key: {columns: [K]}
---
# field: spec.key
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}, {name: d, type: DATE}]
  partitionBy: [{column: d, type: Value}]
  key: {columns: [k]}
---
# field: spec.key.columns
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}, {name: d, type: DATE}]
  key: {columns: []}
---
# field: spec.key.keep
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}, {name: d, type: DATE}]
  key: {columns: [k], keep: last}
---
# field: spec.sortBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  sortBy: [K]
---
# field: spec.sortBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  sortBy: k
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: other, type: Value}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Value}, {column: k, type: Value}, {column: k, type: Value}, {column: k, type: Value}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Hash, buckets: 2}, {column: k, type: Hash, buckets: 4}]
---
# field: spec.partitionBy[0].type
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: hash, buckets: 2}]
---
# field: spec.partitionBy[0].buckets
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Hash}]
---
# field: spec.partitionBy[0].buckets
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Hash, buckets: 0}]
---
# field: spec.partitionBy[0].buckets
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Value, buckets: 2}]
---
# field: spec.partitionBy[0].bounds
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range}]
---
# field: spec.partitionBy[0].lists
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: List}]
---
# field: spec.partitionBy[0].unit
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Hash, buckets: 2, unit: Day}]
---
# field: spec.partitionBy[0].unit
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Value, unit: Week}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Value, unit: Day}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Value, unit: Hour}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: UTC}]
---
# field: spec.partitionBy[0].timeZone
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, timeZone: UTC}]
---
# field: spec.partitionBy[0].timeZone
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: Mars/Olympus}]
---
# field: spec.partitionBy[0].timeZone
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: America/new_york}]
---
# field: spec.partitionBy[0].timeZone
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: "+05:00"}]
---
# field: spec.partitionBy[0].timeZone
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Value, unit: Day, timeZone: Local}]
---
# field: spec.partitionBy[0].bounds[0]
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range, bounds: [0, 10]}]
---
# field: spec.partitionBy[0].bounds
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range, bounds: ["0"]}]
---
# field: spec.partitionBy[0].bounds[1]
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range, bounds: ["5", "5"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range, bounds: ["0", "1.5"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: Range, bounds: ["10", "9"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DOUBLE}]
  partitionBy: [{column: k, type: Range, bounds: [low, high]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DOUBLE}]
  partitionBy: [{column: k, type: Range, bounds: ["1e3", "5"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: "DECIMAL(9,2)"}]
  partitionBy: [{column: k, type: Range, bounds: ["1,5", "2"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: VARCHAR}]
  partitionBy: [{column: k, type: Range, bounds: [M, A]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Range, bounds: [01/02/2024, 01/03/2024]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: Range, bounds: [2024-03-01, 2024-02-01]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIME}]
  partitionBy: [{column: k, type: Range, bounds: ["9am", "9pm"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMP}]
  partitionBy: [{column: k, type: Range, bounds: ["2024-03-01 10:00:00", "2024-03-01 09:00:00"]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: TIMESTAMPTZ}]
  partitionBy: [{column: k, type: Range, bounds: [today, tomorrow]}]
---
# field: spec.partitionBy[0].lists[0]
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: VARCHAR}]
  partitionBy: [{column: k, type: List, lists: [AAPL, MSFT]}]
---
# field: spec.partitionBy[0].lists[0][1]
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: VARCHAR}]
  partitionBy: [{column: k, type: List, lists: [[SE, NO]]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionBy: [{column: k, type: List, lists: [[one]]}]
---
# field: spec.partitionBy
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: DATE}]
  partitionBy: [{column: k, type: List, lists: [[Monday]]}]
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: jjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjjj}
spec:
  sql: SELECT 1
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: Daily}
spec:
  sql: SELECT 1
---
# field: metadata.label
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j, label: {a: b}}
spec:
  sql: SELECT 1
---
# field: metadata.labels
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j, labels: {team: a b}}
spec:
  sql: SELECT 1
---
# field: spec
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
---
# field: spec.sql
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  priority: 1
---
# field: spec.sql
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: " "
---
# field: spec.priority
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  priority: 10
---
# field: spec.priority
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  priority: -1
---
# field: spec.priority
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  priority: high
---
# field: spec.parallelism
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parallelism: 0
---
# field: spec.parallelism
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parallelism: 1025
---
# field: spec.parallelism
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parallelism: 1.5
---
# field: spec.activeDeadlineSeconds
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  activeDeadlineSeconds: 0
---
# field: spec.activeDeadlineSeconds
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  activeDeadlineSeconds: 1h
---
# field: spec.activeDeadlineSeconds
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  activeDeadlineSeconds: 1.5
---
# field: spec.ttlSecondsAfterFinished
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  ttlSecondsAfterFinished: -1
---
# field: spec.ttlSecondsAfterFinished
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  ttlSecondsAfterFinished: "60"
---
# field: spec.ttlSecondsAfterFinished
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  ttlSecondsAfterFinished: 1e30
---
# field: spec.scheduler.lendIdleThreads
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  scheduler: {lendIdleThreads: "true"}
---
# field: spec.backoffLimit
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  backoffLimit: -1
---
# field: spec.after
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  after: [j]
---
# field: spec.after
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  after: load
---
# field: spec.after[0]
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  after: [Load_Trades]
---
# field: spec.parameters.days
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parameters: {days: [1, 2]}
---
# field: spec.parameters.days
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parameters: {days: []}
---
# field: spec.parameters.day
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parameters: {day: {from: 1}}
---
# field: spec.parameters
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  parameters: {n: 100}
---
# field: spec.query
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  query: SELECT 2
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: a.b}
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: ppppppppppppppppppppppppppppppppppppppppppppppppp}
---
# field: spec.workers
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  workers: 0
---
# field: spec.replicas
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  replicas: 3
---
# field: spec.storage.size
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  storage: {size: 10GB}
---
# field: spec.storage.size
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  storage: {size: 10}
---
# field: spec.resources.limits.memory
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  resources: {limits: {memory: 2 Gi}}
---
# field: spec.resources.requests.cpu
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  resources: {requests: {cpu: 0.5}}
---
# field: spec.scheduler.threads
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  scheduler: {threads: 0}
---
# field: spec.tolerations[0].efect
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  tolerations: [{key: a, efect: NoSchedule}]
---
# field: spec.sql
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  sql: SELECT 1
  load: {table: t, source: s, paths: [a.csv]}
---
# field: spec.load.paths[0]
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  load: {table: t, source: s, paths: [a/../../b.csv]}
---
# field: spec.load.paths
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  load: {table: t, source: s, paths: []}
---
# field: spec.load.format
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  load: {table: t, source: s, paths: [a], format: orc}
---
# field: spec.load.csv.headers
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec:
  load: {table: t, source: s, paths: [a], csv: {headers: false}}
---
# field: spec.sources[0]
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  sources: [{name: a}]
---
# field: spec.sources[0].s3.endpoint
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec:
  sources: [{name: a, s3: {bucket: b, endpoint: "s3:8333"}}]
---
# field: spec.retention
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: a, type: BIGINT}]
  retention: {column: a, days: 400}
---
# field: spec.stream.into
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: t, sql: SELECT * FROM t}}
---
# field: spec.stream.window.size
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: u, sql: SELECT * FROM t, window: {column: ts, size: 0m}}}
---
# field: spec.suspend
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, suspend: true}
---
# field: spec.stream.emit
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: u, sql: SELECT * FROM t, emit: Live}}
---
# field: spec.stream.mode
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: u, sql: SELECT * FROM t, mode: Append, window: {column: ts, size: 1m, idle: 1s}}}
---
# field: spec.stream.window.slide
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: u, sql: SELECT * FROM t, window: {column: ts, size: 1m, slide: 0s}}}
---
# field: spec.load.waitForFiles
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {load: {table: t, source: s, paths: [a], waitForFiles: true}}
---
# field: spec.mapReduce.replace
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {mapReduce: {source: SELECT 1, python: pass, replace: 'true'}}
---
# field: spec.export.path
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {export: {sql: SELECT 1, destination: d, path: a/../../b}}
---
# field: spec.stream.window.lateness
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {stream: {table: t, into: u, sql: SELECT * FROM t, window: {column: ts, size: 1m, lateness: 1 month}}}
---
# field: spec.sql
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, mapReduce: {source: SELECT 1, python: pass}}
---
# field: spec.priority
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, scheduledBy: s, priority: 9}
---
# field: spec.schedule
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata: {name: s}
spec: {schedule: "0 0 0 * * *", jobTemplate: {spec: {sql: SELECT 1}}}
---
# field: spec.timeZone
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata: {name: s}
spec: {schedule: "@daily", timeZone: Mars/Olympus, jobTemplate: {spec: {sql: SELECT 1}}}
---
# field: spec.jobTemplate.spec.priority
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata: {name: s}
spec: {schedule: "@daily", jobTemplate: {spec: {sql: SELECT 1, priority: 9}}}
---
# field: spec.jobTemplate.spec.parameters
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata: {name: s}
spec: {schedule: "@daily", jobTemplate: {spec: {sql: SELECT 1, parameters: {scheduled_time: now}}}}
---
# field: spec.users[0]
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {users: [{user: a, group: b, maxPriority: 2}]}
---
# field: spec.users[0]
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {users: [{user: a}]}
---
# field: spec.certificateHosts[0]
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {certificateHosts: ["dorsal.example.org:50051"]}
---
# field: spec.resources.limits
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {resources: {limits: {memory: 512m}}}
---
# field: spec.python.resources.requests
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {python: {enabled: true, resources: {requests: {memory: 512}}}}
---
# field: spec.sources[0].s3
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {sources: [{name: a, s3: {bucket: b, secretName: s, workloadIdentity: {}}}]}
---
# field: spec.sources[0].s3.caBundle
apiVersion: dorsal.dev/v1alpha1
kind: WorkerPool
metadata: {name: p}
spec: {sources: [{name: a, s3: {bucket: b, caBundle: ca.crt}}]}
---
# field: spec.previewRows
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {sql: SELECT 1, previewRows: 101}
---
# field: spec.droppedColumns
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  droppedColumns: [k]
---
# field: spec.partitionRows
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  partitionRows: 1000
  key: {columns: [k]}
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t.default}
spec:
  columns: [{name: k, type: INTEGER}]
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec:
  columns: [{name: k, type: INTEGER}]
  createdBy: ann
---
# field: spec.sql
apiVersion: dorsal.dev/v1alpha1
kind: View
metadata: {name: v}
spec:
  columns: [a]
---
# field: metadata.name
apiVersion: dorsal.dev/v1alpha1
kind: View
metadata: {name: 1st}
spec:
  sql: SELECT 1
---
# field: spec.history
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: t}
spec: {columns: [{name: k, type: INTEGER}], history: 1 month}
---
# field: spec.asOf
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {load: {table: t, source: s, paths: [a]}, asOf: 7}
---
# field: spec.restore.path
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: j}
spec: {restore: {source: vault, path: ../other, table: t, into: u}}
---
# field: spec.path
apiVersion: dorsal.dev/v1alpha1
kind: Backup
metadata: {name: b}
spec: {destination: vault, path: /root}
---
# field: spec.keepLast
apiVersion: dorsal.dev/v1alpha1
kind: Backup
metadata: {name: b}
spec: {destination: vault, keepLast: 0}
---
# field: spec.timeZone
apiVersion: dorsal.dev/v1alpha1
kind: Backup
metadata: {name: b}
spec: {destination: vault, timeZone: Asia/Tokyo}
---
# field: spec.schedule
apiVersion: dorsal.dev/v1alpha1
kind: Backup
metadata: {name: b}
spec: {destination: vault, schedule: nightly}
