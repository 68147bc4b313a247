# Loads the vendor's file of each trading day, and then sums up that day.
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata:
  name: history
spec:
  columns:
    - {name: ts, type: TIMESTAMPTZ}
    - {name: symbol, type: VARCHAR}
    - {name: price, type: DOUBLE}
    - {name: size, type: BIGINT}
  partitionBy:
    - {column: ts, type: Value, unit: Day, timeZone: America/New_York}
  sortBy: [symbol, ts]
---
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata:
  name: days
spec:
  columns:
    - {name: day, type: DATE}
    - {name: symbol, type: VARCHAR}
    - {name: vwap, type: DOUBLE}
  # A second run for a day replaces that day's rows.
  key: {columns: [day, symbol]}
---
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata:
  name: load-day
spec:
  schedule: "0 18 * * 1-5"
  timeZone: America/New_York
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      load:
        table: history
        source: vendor
        paths: ["ticks-${scheduled_date:%Y%m%d}.csv"]
        timeZone: America/New_York
        # A second run for a day loads nothing.
        id: vendor-$scheduled_date
---
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata:
  name: sum-day
spec:
  schedule: "30 18 * * 1-5"
  timeZone: America/New_York
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      after: [load-day]
      sql: |
        INSERT INTO days
        SELECT CAST($scheduled_date AS DATE), symbol, wavg(price, size)
        FROM history
        WHERE CAST(ts AT TIME ZONE 'America/New_York' AS DATE) = CAST($scheduled_date AS DATE)
        GROUP BY symbol
