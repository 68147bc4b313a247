-- The larger table, by a key that spans slots.
SELECT trade_date, avg(ask - bid) AS spread, sum(bid_size - ask_size) AS imbalance
FROM quotes GROUP BY 1 ORDER BY 1
