-- sum_by_100_texts
SELECT id1, sum(v1) AS v1 FROM samples GROUP BY id1;

-- sum_by_10k_text_pairs
SELECT id1, id2, sum(v1) AS v1 FROM samples GROUP BY id1, id2;

-- sum_and_mean_by_100k_texts
SELECT id3, sum(v1) AS v1, avg(v3) AS v3 FROM samples GROUP BY id3;

-- means_by_100_numbers
SELECT id4, avg(v1) AS v1, avg(v2) AS v2, avg(v3) AS v3 FROM samples GROUP BY id4;

-- sums_by_100k_numbers
SELECT id6, sum(v1) AS v1, sum(v2) AS v2, sum(v3) AS v3 FROM samples GROUP BY id6;

-- median_by_10k_pairs
SELECT id4, id5, median(v3) AS middle, stddev_samp(v3) AS spread FROM samples GROUP BY id4, id5;

-- range_by_100k_texts
SELECT id3, max(v1) - min(v2) AS width FROM samples GROUP BY id3;

-- largest_two_by_100k_numbers
SELECT id6, v3 FROM (
  SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place FROM samples
) ranked WHERE place <= 2;

-- correlation_by_10k_pairs
SELECT id2, id4, corr(v1, v2) * corr(v1, v2) AS r2 FROM samples GROUP BY id2, id4;

-- sum_by_10m_groups
SELECT count(*) AS found, sum(total) AS total, max(members) AS largest FROM (
  SELECT sum(v3) AS total, count(*) AS members FROM samples GROUP BY id1, id2, id3, id4, id5, id6
) sums;

-- join_small
SELECT count(*) AS pairs, sum(v1) AS v1, sum(v2) AS v2 FROM facts JOIN small ON small_id = small.id;

-- join_medium
SELECT count(*) AS pairs, sum(v1) AS v1, sum(v2) AS v2 FROM facts JOIN medium ON medium_id = medium.id;

-- left_join_medium
SELECT count(*) AS pairs, sum(v1) AS v1, sum(v2) AS v2 FROM facts LEFT JOIN medium ON medium_id = medium.id;

-- join_medium_on_text
SELECT count(*) AS pairs, sum(v1) AS v1, sum(v2) AS v2 FROM facts JOIN medium ON medium_name = medium.name;

-- join_equal
SELECT count(*) AS pairs, sum(v1) AS v1, sum(v2) AS v2 FROM facts JOIN equal ON equal_id = equal.id;

-- full_sort
SELECT v3, n FROM samples ORDER BY v3, n;
