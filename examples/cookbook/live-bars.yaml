# Keeps one-minute bars of the cookbook's table `feed`.
apiVersion: dorsal.dev/v1alpha1
kind: Job
metadata:
  name: live-bars
spec:
  stream:
    table: feed
    into: live_bars
    window: {column: ts, size: 1m}
    emit: Live
    sql: |
      SELECT window_start AS minute, symbol, last(price ORDER BY ts) AS close, sum(size) AS volume
      FROM feed
      GROUP BY window_start, symbol
