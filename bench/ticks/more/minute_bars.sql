-- Many small groups along sorted time.
SELECT count(*) AS bars, sum(high - low) AS total_range, max(volume) AS busiest
FROM (
  SELECT symbol, date_trunc('minute', ts) AS bar, max(price) AS high, min(price) AS low, sum(size) AS volume
  FROM trades GROUP BY 1, 2
) bars
