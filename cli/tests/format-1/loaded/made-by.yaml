# What `dorsal run --source here=.` was given, with a `rows.csv` of `k,n`, `0,1`, `0,2`, to make the
# folder `volume` beside this file. It has a load's id and counts, and a segment with a successor.
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: ties}
spec:
  columns: [{name: k, type: BIGINT}, {name: "n", type: BIGINT}]
  sortBy: [k]
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: fill}
spec:
  load: {table: ties, source: here, paths: [rows.csv], id: first}
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: add}
spec:
  after: [fill]
  sql: INSERT INTO ties VALUES (0, 3)
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: correct}
spec:
  after: [add]
  sql: DELETE FROM ties WHERE n = 1
