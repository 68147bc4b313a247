-- A filter that no order or encoding helps with.
SELECT condition, count(*) AS trades, max(price) AS high
FROM trades WHERE extract(hour FROM ts) >= 15 AND size % 100 = 0 AND price > 100
GROUP BY 1 ORDER BY 1 NULLS LAST
