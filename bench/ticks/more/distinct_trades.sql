-- Half as many groups as rows, across slots.
SELECT count(DISTINCT trade_id - trade_id % 2) AS pairs FROM trades WHERE trade_date = DATE '2024-03-01'
