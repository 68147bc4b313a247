-- A table joined to its own aggregate.
SELECT t.exchange, count(*) AS trades
FROM trades t
JOIN (SELECT symbol, trade_date, avg(size) AS usual FROM trades GROUP BY 1, 2) d
  ON t.symbol = d.symbol AND t.trade_date = d.trade_date
WHERE t.size > 10 * d.usual
GROUP BY 1 ORDER BY 1
