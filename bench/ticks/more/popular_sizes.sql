-- Groups that are in no order and have no dictionary.
SELECT size, count(*) AS trades, avg(price) AS mean_price FROM trades GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
