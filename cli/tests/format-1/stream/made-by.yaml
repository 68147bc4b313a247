# With this stream running, one INSERT added 1 at 00:00 and 2 at 00:01. With it stopped, another
# added 4 at 00:01 and 8 at 00:02, and then all were deleted. Empty commits led up to the checkpoint.
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: events}
spec:
  columns: [{name: ts, type: TIMESTAMP}, {name: "n", type: BIGINT}]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: sums}
spec:
  columns: [{name: ts, type: TIMESTAMP}, {name: "n", type: BIGINT}]
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata: {name: sums}
spec:
  stream:
    table: events
    window: {column: ts, size: 1m}
    sql: SELECT window_start, sum(n) FROM events GROUP BY window_start
    into: sums
