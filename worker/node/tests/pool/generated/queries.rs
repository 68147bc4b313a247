//! Queries from a grammar. Each has one right answer, and avoids what plain DataFusion gets wrong.

use fastrand::Rng;

use super::pick;

/// `<name>` stands for any choice of that rule.
#[rustfmt::skip]
fn rule(name: &str) -> &'static [&'static str] {
    match name {
        "query" => &[
            "SELECT id, <value> AS v FROM <rows> WHERE <condition>",
            "SELECT <aggregate> AS p, <aggregate> AS q, <aggregate> AS r FROM <rows>",
            "SELECT <key> AS g, <aggregate> AS p, <aggregate> AS q FROM <rows> GROUP BY 1",
            "SELECT sym, <other> AS g, <aggregate> AS p FROM <rows> GROUP BY 1, 2 HAVING count(*) > 1",
            "SELECT f, <column>, <aggregate> AS p FROM <rows> GROUP BY 1, 2",
            "SELECT day, sym, tag, <aggregate> AS p, count(*) AS q FROM <rows> GROUP BY <sets>",
            "SELECT g, count(*), sum(c) FROM (SELECT sym, <other> AS g, count(*) AS c FROM <rows> GROUP BY 1, 2) GROUP BY 1",
            "SELECT id, <key> AS g FROM <rows> ORDER BY 2 <direction>, id <direction> LIMIT <count> OFFSET <count>",
            "SELECT count(*) FROM (SELECT DISTINCT <key> AS g FROM <rows> LIMIT <count>)",
            "SELECT id, <window> AS p, <window> AS q FROM <few>",
            "SELECT id, <window> AS p FROM <rows>",
            "SELECT <key> AS g, count(p) FROM (SELECT *, <window> AS p FROM <rows>) WHERE <condition> GROUP BY 1",
            "SELECT l.id, r.id, r.tag, l.f FROM <few> l <join> JOIN <right> r ON <on>",
            "SELECT <side>.<column> AS g, count(*), sum(l.n), max(r.tag) FROM <few> l <join> JOIN <right> r ON <on> GROUP BY 1",
            "SELECT l.id, r.id, count(*) OVER (PARTITION BY <side>.<column>) FROM <right> l <join> JOIN <few> r ON <on>",
            "SELECT l.id, r.id, s.id FROM <rows> l <join> JOIN <right> r ON l.id = r.id <join> JOIN <right> s ON s.id = <side>.id",
            "SELECT l.<column>, count(*), sum(r.id) FROM <single> l <join> JOIN (SELECT * FROM b WHERE id < 9) r ON <equal> <and> GROUP BY 1",
            "SELECT id FROM <few> l WHERE <or> <not> EXISTS (SELECT 1 FROM <right> r WHERE <on>)",
            "SELECT id FROM <right> l WHERE <or> <not> EXISTS (SELECT 1 FROM <few> r WHERE <on>)",
            "SELECT id FROM (SELECT * FROM b WHERE id < 30) l WHERE <not> EXISTS (SELECT 1 FROM <single> r WHERE <equal> <and>)",
            "SELECT id FROM <rows> l WHERE <number> <not> IN (SELECT <number> FROM <right>)",
            "SELECT id FROM <rows> WHERE x <compare> (SELECT max(x) / 2 FROM <right>)",
            "SELECT id, (SELECT count(*) FROM <right> r WHERE r.sym = l.sym) FROM <few> l",
            "SELECT l.id, r.id, r.sym FROM <rows> l ASOF JOIN <right> r MATCH_CONDITION (l.ts <order> r.ts) ON <equal>",
            "SELECT l.sym, count(r.x), sum(r.id) FROM <right> l ASOF JOIN <single> r MATCH_CONDITION (l.n <order> r.id) ON <equal> GROUP BY 1",
            "SELECT sym, k, tag FROM <rows> <set> SELECT sym, k, tag FROM <right>",
        ],
        "rows" => &["<single>", "<single>", "<single>", "(SELECT * FROM <single> UNION ALL SELECT <shifted> FROM b WHERE <condition>)"],
        "single" => &["a", "a", "(SELECT * FROM a WHERE <condition>)"],
        "few" => &["(SELECT * FROM <rows> WHERE id % 40000 < 900)", "(SELECT * FROM a ORDER BY x, id LIMIT 50)"],
        "right" => &["b", "b", "(SELECT * FROM b WHERE <condition>)"],
        "shifted" => &["id + 80000 AS id, ts + INTERVAL '1 millisecond' AS ts, day, sym, k, n, x, f, tag, d"],
        "column" => &["sym", "day", "k", "tag"],
        "number" => &["n", "k", "id"],
        "other" => &["day", "k", "tag", "f + 0", "n", "d", "date_trunc('hour', ts)", "k % 2 = 0"],
        "key" => &["sym", "sym", "id", "ts", "lower(sym)", "<other>", "<other>", "<other>"],
        "value" => &[
            "<key>", "x * n + k", "sym || tag", "coalesce(tag, sym)", "(<condition>)", "d * 2 - k",
            "CASE WHEN <condition> THEN sym ELSE tag END", "CASE WHEN <condition> THEN 1 WHEN k > 0 THEN 12 / k END",
        ],
        "condition" => &["<test>", "<test>", "(<test> AND <condition>)", "(<test> OR <condition>)", "NOT (<condition>)"],
        "test" => &[
            "sym <compare> 'S<digit>'", "sym <not> IN ('S1', 'S<digit>', 'S3', 'S4', tag)", "day <compare> '2024-03-02'",
            "ts <compare> '2024-03-0<day> 00:00:00'", "id <compare> <count>", "k <compare> <digit>", "n <compare> k",
            "x <not> BETWEEN 20 AND 90", "f <compare> CAST(<float> AS DOUBLE)", "d <compare> <digit>",
            "tag IS <not> NULL", "tag <not> LIKE '%d%'",
        ],
        "aggregate" => &["<call>", "<call>", "<call>", "<call> FILTER (WHERE <test>)"],
        "call" => &[
            "<sliding>", "<sliding>", "sum(f)", "avg(d)", "count(DISTINCT <column>)", "sum(DISTINCT n)", "median(x)",
            "percentile_cont(n, 0.25)", "stddev(x)", "covar_pop(x, n)", "bool_and(n > -9)",
            "first_value(tag ORDER BY ts <direction>)", "last_value(x ORDER BY id <direction>)",
        ],
        "sliding" => &["count(*)", "count(tag)", "sum(n)", "sum(x)", "sum(d)", "avg(x)", "min(x)", "max(ts)", "min(tag)", "max(n)"],
        "sets" => &["ROLLUP (day, sym, tag)", "CUBE (day, sym), tag", "GROUPING SETS ((sym, day), (tag), ())"],
        "window" => &[
            "<ranking> OVER (<partition> ORDER BY <other> <direction>)",
            "<positional> OVER (<partition> ORDER BY ts <direction>)",
            "<positional> OVER (<partition> ORDER BY <other> <direction>, id)",
            "<sliding> OVER (<partition>)",
            "<sliding> OVER (<partition> ORDER BY <other> <direction>)",
            "<framed> OVER (<partition> ORDER BY id <direction> ROWS <frame>)",
            "<sliding> FILTER (WHERE <test>) OVER (<partition> ORDER BY <number> <direction> RANGE <frame>)",
            "<sliding> OVER (<partition> ORDER BY k GROUPS <frame>)",
            "<sliding> OVER (<partition> ORDER BY ts <direction> RANGE INTERVAL '10 minutes' PRECEDING)",
        ],
        "partition" => &["", "PARTITION BY sym", "PARTITION BY sym", "PARTITION BY <key>", "PARTITION BY sym, <other>"],
        "ranking" => &["rank()", "dense_rank()", "percent_rank()", "cume_dist()"],
        "positional" => &["row_number()", "ntile(3)", "lag(day)", "lead(x, 2)", "lag(tag, 1, 'none')", "last_value(n) IGNORE NULLS"],
        "framed" => &["<sliding>", "<sliding>", "first_value(tag)", "last_value(x)", "nth_value(n, 2)"],
        "frame" => &[
            "3 PRECEDING", "BETWEEN 2 PRECEDING AND 5 FOLLOWING", "BETWEEN 4 PRECEDING AND 2 PRECEDING",
            "BETWEEN 1 FOLLOWING AND 2 FOLLOWING", "BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING",
        ],
        "on" => &["<equal> AND l.n = r.n", "<equal> AND l.k = r.k AND l.x > r.x + 60", "l.id = r.id", "l.k = r.id", "l.f = r.f AND l.n = r.n", "l.id = r.n AND r.x > 9"],
        "equal" => &["l.sym = r.sym", "l.sym = r.sym", "l.sym = r.sym AND l.day = r.day", "l.k = r.k", "l.tag = r.tag"],
        "and" => &["", "AND l.ts <order> r.ts", "AND l.x > r.x + 60"],
        "join" => &["INNER", "LEFT", "RIGHT", "FULL"],
        "set" => &["UNION", "UNION ALL", "EXCEPT", "INTERSECT"],
        "side" => &["l", "r"],
        "or" => &["", "", "k = 1 OR"],
        "not" => &["", "NOT"],
        "direction" => &["", "", "DESC", "NULLS FIRST", "DESC NULLS LAST"],
        "compare" => &["=", "<>", "<order>", "<order>"],
        "order" => &["< ", "<= ", "> ", ">= "],
        "count" => &["0", "1", "7", "25", "600"],
        "digit" => &["0", "1", "2", "3", "5", "8"],
        "day" => &["1", "2", "3", "4"],
        "float" => &["'NaN'", "'-0'", "0", "2", "'inf'"],
        _ => &[],
    }
}

pub fn query(random: &mut Rng) -> String {
    let (mut done, mut rest) = (String::new(), "<query>".to_owned());
    while let Some((before, after)) = rest.split_once('<') {
        done += before;
        rest = match after.split_once('>').filter(|(name, _)| !rule(name).is_empty()) {
            Some((name, after)) => format!("{}{after}", pick(random, rule(name))),
            None => {
                done.push('<');
                after.into()
            }
        };
    }
    done + &rest
}
