-- A frame in time.
SELECT symbol, max(deviation) AS peak
FROM (
  SELECT symbol, stddev_pop(price) OVER (PARTITION BY symbol ORDER BY ts RANGE INTERVAL '5 minutes' PRECEDING) AS deviation
  FROM trades WHERE symbol BETWEEN 'S0010' AND 'S0019'
) moving
GROUP BY 1 ORDER BY 1
