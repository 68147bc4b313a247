-- A window whose partitions span slots, so that it runs on the coordinator.
SELECT exchange, trade_id, size
FROM (
  SELECT exchange, trade_id, size, row_number() OVER (PARTITION BY exchange ORDER BY size DESC, trade_id) AS place
  FROM trades WHERE trade_date = DATE '2024-03-01'
) ranked
WHERE place <= 3 ORDER BY 1, place
