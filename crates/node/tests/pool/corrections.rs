//! `UPDATE` and `MERGE`.

use dorsal_model::Keep;
use serde_json::json;

use crate::support::{Client, PRICES, Pool, prices, table};

const FILL: &str = "INSERT OVERWRITE prices VALUES (1, 1, 10), (1, 2, 20), (2, 3, 30), (2, 4, NULL)";
const FIXES: &str = "(VALUES (1, 1, 11), (2, 3, 0), (3, 5, 50)) AS f(day, id, price)";

async fn start(keep: Option<Keep>) -> (Pool, Client) {
    let money = table("money", "n BIGINT, amount DECIMAL(9,2)", json!([]), &[]);
    let pool = Pool::start(2, vec![prices(keep), money]).await;
    let mut client = pool.client(0).await;
    client.rows(FILL).await;
    (pool, client)
}

#[tokio::test]
async fn each_form_changes_the_rows_that_it_names() {
    let merge = format!("MERGE INTO prices p USING {FIXES} ON p.day = f.day AND p.id = f.id");
    let cases = [
        ("UPDATE prices SET price = price + id WHERE day = 1".into(), 2, "1|1|11 1|2|22 2|3|30 2|4|NULL"),
        ("UPDATE prices SET id = price, price = id WHERE id < 3".into(), 2, "1|10|1 1|20|2 2|3|30 2|4|NULL"),
        ("UPDATE prices AS p SET (day, price) = (9, NULL) WHERE p.id = 2".into(), 1, "1|1|10 2|3|30 2|4|NULL 9|2|NULL"),
        ("UPDATE prices SET id = id + 1".into(), 4, "1|2|10 1|3|20 2|4|30 2|5|NULL"),
        ("UPDATE prices SET price = 0 WHERE false".into(), 0, "1|1|10 1|2|20 2|3|30 2|4|NULL"),
        (
            "UPDATE prices p SET price = (SELECT max(price) FROM prices o WHERE o.day = p.day) WHERE id IN (SELECT 1 UNION SELECT 4)".into(),
            2,
            "1|1|20 1|2|20 2|3|30 2|4|30",
        ),
        (format!("UPDATE prices SET price = f.price FROM {FIXES} WHERE prices.id = f.id"), 2, "1|1|11 1|2|20 2|3|0 2|4|NULL"),
        (format!("{merge} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"), 3, "1|1|11 1|2|20 2|3|0 2|4|NULL 3|5|50"),
        (
            format!(
                "{merge} WHEN MATCHED AND f.price = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET price = 110 / f.price
                 WHEN NOT MATCHED THEN INSERT (id, day) VALUES (f.id, f.day)"
            ),
            3,
            "1|1|10 1|2|20 2|4|NULL 3|5|NULL",
        ),
        (
            format!(
                "{merge} WHEN NOT MATCHED BY SOURCE AND p.price IS NULL THEN DO NOTHING WHEN NOT MATCHED BY SOURCE THEN DELETE
                 WHEN NOT MATCHED BY TARGET THEN INSERT VALUES (f.day, f.id, 1)"
            ),
            2,
            "1|1|10 2|3|30 2|4|NULL 3|5|1",
        ),
        (format!("{merge} WHEN MATCHED THEN DELETE"), 2, "1|2|20 2|4|NULL"),
        (
            format!("{merge} WHEN MATCHED THEN UPDATE SET price = 1 WHEN NOT MATCHED BY SOURCE THEN UPDATE SET price = 2"),
            4,
            "1|1|1 1|2|2 2|3|1 2|4|2",
        ),
        (
            "INSERT INTO prices VALUES (5, 5, 5); UPDATE prices SET price = 6 WHERE id >= 4; UPDATE prices SET price = price * 2".into(),
            5,
            "1|1|20 1|2|40 2|3|60 2|4|12 5|5|12",
        ),
    ];
    for keep in [None, Some(Keep::Last), Some(Keep::First)] {
        let (_pool, mut client) = start(keep).await;
        for (sql, count, rows) in &cases {
            let sql: &String = sql;
            assert_eq!(client.rows(sql).await, [count.to_string()], "{sql}");
            assert_eq!(client.rows(PRICES).await.join(" "), *rows, "{sql}");
            client.rows(FILL).await;
        }
    }
}

#[tokio::test]
async fn a_wrong_statement_changes_nothing() {
    let (_pool, mut client) = start(Some(Keep::Last)).await;
    let (before, by_day) = (client.rows(PRICES).await, "MERGE INTO prices p USING prices s ON p.day = s.day");
    client.rows("EXPLAIN ANALYZE UPDATE prices SET price = 0").await;
    for (sql, cause) in [
        ("UPDATE prices SET id = 2 WHERE id = 1", "two rows would have the same key (day, id)"),
        ("UPDATE prices SET id = 9 WHERE day = 1", "two rows would have the same key"),
        ("UPDATE prices SET id = NULL", "NULL is not allowed"),
        ("UPDATE prices SET price = 1.5", "column price is BIGINT"),
        ("UPDATE prices SET cost = 1", "has no column cost"),
        ("UPDATE prices SET price = 1, price = 2", "given twice"),
        ("UPDATE prices SET price = 1 RETURNING id", "write UPDATE"),
        ("UPDATE prices SET price = 1 LIMIT 1", "write UPDATE"),
        ("UPDATE prices SET price = o.price FROM prices o WHERE o.day = prices.day", "changed twice"),
        ("UPDATE prices SET price = 1; SELECT 1 / 0", "Divide by zero"),
        (&format!("{by_day} WHEN MATCHED THEN UPDATE SET price = s.price"), "changed twice"),
        (&format!("{by_day} WHEN MATCHED THEN DELETE"), "changed twice"),
        (
            &format!("{by_day} WHEN MATCHED THEN DELETE WHEN MATCHED AND s.id = 1 THEN DELETE"),
            "can never apply",
        ),
        (&format!("{by_day} WHEN MATCHED AND random() < 0.5 THEN DELETE"), "random()"),
        (&format!("{by_day} WHEN NOT MATCHED THEN INSERT VALUES (1, 2)"), "one row of 3 VALUES"),
    ] {
        client.refuses(sql, cause).await;
    }
    assert_eq!(client.rows(PRICES).await, before);
}

#[tokio::test]
async fn a_computed_value_is_rounded_and_a_constant_must_fit() {
    let (_pool, mut client) = start(None).await;
    client.rows("INSERT INTO money VALUES (1, 1); UPDATE money SET amount = amount / 3").await;
    assert_eq!(client.rows("SELECT amount FROM money").await, ["0.33"]);
    client.refuses("UPDATE money SET amount = 0.333", "cannot take").await;
    let merge = "MERGE INTO money USING prices ON n = id WHEN MATCHED THEN UPDATE SET amount = 0.333";
    client.refuses(merge, "cannot take").await;
}

#[tokio::test]
async fn correcting_one_row_writes_one_row() {
    let (_pool, mut client) = start(Some(Keep::Last)).await;
    client.rows("INSERT OVERWRITE prices SELECT 1, value, value FROM range(50000)").await;
    client.rows("UPDATE prices SET price = -1 WHERE id = 20000").await;
    client.rows("DELETE FROM prices WHERE id = 40000").await;
    let last = "SELECT rows_added, segments_removed FROM system.commits ORDER BY sequence DESC LIMIT 2";
    assert_eq!(client.rows(last).await, ["0|0", "1|0"]);
    assert_eq!(client.rows("SELECT count(*), sum(id - price) FROM prices").await, ["49999|20001"]);
}
