SELECT symbol, trade_date, (array_agg(price ORDER BY ts, trade_id))[100] AS hundredth
FROM trades GROUP BY symbol, trade_date ORDER BY symbol, trade_date
