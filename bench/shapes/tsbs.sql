-- minute_max_1_metrics_1_hosts_1h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user
FROM cpu
WHERE hostname = 'host_417'
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 07:20:00'
GROUP BY bucket ORDER BY bucket;

-- minute_max_1_metrics_1_hosts_12h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user
FROM cpu
WHERE hostname = 'host_417'
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket ORDER BY bucket;

-- minute_max_1_metrics_8_hosts_1h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user
FROM cpu
WHERE hostname IN ('host_3', 'host_96', 'host_210', 'host_417', 'host_555', 'host_678', 'host_802', 'host_951')
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 07:20:00'
GROUP BY bucket ORDER BY bucket;

-- minute_max_5_metrics_1_hosts_1h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user, max(usage_system) AS max_system, max(usage_idle) AS max_idle,
  max(usage_nice) AS max_nice, max(usage_iowait) AS max_iowait
FROM cpu
WHERE hostname = 'host_417'
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 07:20:00'
GROUP BY bucket ORDER BY bucket;

-- minute_max_5_metrics_1_hosts_12h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user, max(usage_system) AS max_system, max(usage_idle) AS max_idle,
  max(usage_nice) AS max_nice, max(usage_iowait) AS max_iowait
FROM cpu
WHERE hostname = 'host_417'
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket ORDER BY bucket;

-- minute_max_5_metrics_8_hosts_1h
SELECT date_trunc('minute', ts) AS bucket,
  max(usage_user) AS max_user, max(usage_system) AS max_system, max(usage_idle) AS max_idle,
  max(usage_nice) AS max_nice, max(usage_iowait) AS max_iowait
FROM cpu
WHERE hostname IN ('host_3', 'host_96', 'host_210', 'host_417', 'host_555', 'host_678', 'host_802', 'host_951')
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 07:20:00'
GROUP BY bucket ORDER BY bucket;

-- hourly_max_10_metrics_1_hosts
SELECT date_trunc('hour', ts) AS bucket,
  max(usage_user) AS max_user, max(usage_system) AS max_system, max(usage_idle) AS max_idle,
  max(usage_nice) AS max_nice, max(usage_iowait) AS max_iowait, max(usage_irq) AS max_irq,
  max(usage_softirq) AS max_softirq, max(usage_steal) AS max_steal, max(usage_guest) AS max_guest,
  max(usage_guest_nice) AS max_guest_nice
FROM cpu
WHERE hostname = 'host_417'
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 14:20:00'
GROUP BY bucket ORDER BY bucket;

-- hourly_max_10_metrics_8_hosts
SELECT date_trunc('hour', ts) AS bucket,
  max(usage_user) AS max_user, max(usage_system) AS max_system, max(usage_idle) AS max_idle,
  max(usage_nice) AS max_nice, max(usage_iowait) AS max_iowait, max(usage_irq) AS max_irq,
  max(usage_softirq) AS max_softirq, max(usage_steal) AS max_steal, max(usage_guest) AS max_guest,
  max(usage_guest_nice) AS max_guest_nice
FROM cpu
WHERE hostname IN ('host_3', 'host_96', 'host_210', 'host_417', 'host_555', 'host_678', 'host_802', 'host_951')
  AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 14:20:00'
GROUP BY bucket ORDER BY bucket;

-- hourly_mean_1_metrics_by_host
SELECT date_trunc('hour', ts) AS bucket, hostname,
  avg(usage_user) AS avg_user
FROM cpu WHERE ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket, hostname ORDER BY bucket, hostname;

-- hourly_mean_5_metrics_by_host
SELECT date_trunc('hour', ts) AS bucket, hostname,
  avg(usage_user) AS avg_user, avg(usage_system) AS avg_system, avg(usage_idle) AS avg_idle,
  avg(usage_nice) AS avg_nice, avg(usage_iowait) AS avg_iowait
FROM cpu WHERE ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket, hostname ORDER BY bucket, hostname;

-- hourly_mean_10_metrics_by_host
SELECT date_trunc('hour', ts) AS bucket, hostname,
  avg(usage_user) AS avg_user, avg(usage_system) AS avg_system, avg(usage_idle) AS avg_idle,
  avg(usage_nice) AS avg_nice, avg(usage_iowait) AS avg_iowait, avg(usage_irq) AS avg_irq,
  avg(usage_softirq) AS avg_softirq, avg(usage_steal) AS avg_steal, avg(usage_guest) AS avg_guest,
  avg(usage_guest_nice) AS avg_guest_nice
FROM cpu WHERE ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket, hostname ORDER BY bucket, hostname;

-- high_readings_of_one_host
SELECT * FROM cpu
WHERE usage_user > 90 AND hostname = 'host_417' AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00';

-- high_readings_of_all_hosts
SELECT * FROM cpu WHERE usage_user > 90 AND ts >= TIMESTAMP '2024-03-01 06:20:00' AND ts < TIMESTAMP '2024-03-01 18:20:00';

-- latest_row_of_each_host
SELECT DISTINCT ON (hostname) * FROM cpu ORDER BY hostname, ts DESC;

-- last_five_minutes
SELECT date_trunc('minute', ts) AS bucket, max(usage_user) AS max_user
FROM cpu WHERE ts < TIMESTAMP '2024-03-01 18:20:00'
GROUP BY bucket ORDER BY bucket DESC LIMIT 5;
