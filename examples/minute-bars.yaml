# Turns the quick start's trades into one-minute bars, and keeps them right as trades are added and corrected.
#
#   kubectl apply -f examples/quickstart.yaml -f examples/minute-bars.yaml
#   dorsal serve --data demo -f examples/quickstart.yaml examples/minute-bars.yaml
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata:
  name: minute-bars
spec:
  columns:
    - {name: minute, type: TIMESTAMP}
    - {name: symbol, type: VARCHAR}
    - {name: open, type: DOUBLE}
    - {name: high, type: DOUBLE}
    - {name: low, type: DOUBLE}
    - {name: close, type: DOUBLE}
    - {name: volume, type: BIGINT}
  partitionBy:
    - {column: minute, type: Value, unit: Day}
  sortBy: [symbol, minute]
---
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata:
  name: minute-bars
spec:
  stream:
    table: demo-trades
    start: Earliest
    window: {column: ts, size: 1m, lateness: 5s}
    sql: |
      SELECT window_start AS minute, symbol,
             first(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
             last(price ORDER BY ts) AS close, sum(size) AS volume
      FROM demo_trades
      GROUP BY window_start, symbol
    into: minute-bars
