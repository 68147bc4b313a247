# Builds yesterday's daily bars from the quick start's trades, every night.
#
#   kubectl apply -f examples/quickstart.yaml -f examples/daily-bars.yaml
#   dorsal trigger daily-bars --time 2024-03-06      makes the bars of 5 March now
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata:
  name: daily-bars
spec:
  columns:
    - {name: trade_date, type: DATE}
    - {name: symbol, type: VARCHAR}
    - {name: open, type: DOUBLE}
    - {name: high, type: DOUBLE}
    - {name: low, type: DOUBLE}
    - {name: close, type: DOUBLE}
    - {name: volume, type: BIGINT}
  partitionBy:
    - {column: trade_date, type: Value, unit: Year}
  sortBy: [symbol, trade_date]
---
apiVersion: dorsal.dev/v1alpha1
kind: ScheduledJob
metadata:
  name: daily-bars
spec:
  schedule: "30 2 * * *"
  timeZone: America/New_York
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Both statements commit together, so a second run for a day replaces the first one's bars.
      sql: |
        DELETE FROM daily_bars WHERE trade_date = CAST($scheduled_date AS DATE) - INTERVAL '1 day';

        INSERT INTO daily_bars
        SELECT trade_date, symbol,
               first(price ORDER BY ts), max(price), min(price), last(price ORDER BY ts), sum(size)
        FROM demo_trades
        WHERE trade_date = CAST($scheduled_date AS DATE) - INTERVAL '1 day'
        GROUP BY trade_date, symbol
