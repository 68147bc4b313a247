//! Who may create, alter and drop, and what a view shows its reader.

use tonic::Code;

use crate::support::{Client, Pool, trades};

async fn user(pool: &Pool, name: &str) -> Client {
    pool.client(0).await.with("authorization", &format!("Bearer {name}"))
}

#[tokio::test]
async fn only_the_creator_or_a_manager_changes_a_table_or_view() {
    let pool = Pool::start(2, vec![trades()]).await;
    let (mut ann, mut bob, mut manager) =
        (user(&pool, "ann").await, user(&pool, "bob").await, pool.client(1).await);
    for name in ["reader", "writer"] {
        assert_eq!(
            user(&pool, name).await.error("CREATE TABLE t (n INT)").await.code(),
            Code::PermissionDenied
        );
    }
    ann.rows("CREATE TABLE t (n INT); CREATE VIEW v AS SELECT 1").await;
    bob.rows("INSERT INTO t SELECT * FROM v").await;
    let changes = [
        "CREATE OR REPLACE TABLE t (m INT)",
        "ALTER TABLE t ADD COLUMN k INT",
        "ALTER TABLE t SET (replication_factor = 1)",
        "TRUNCATE t",
        "CREATE OR REPLACE VIEW v AS SELECT 2",
        "ALTER TABLE t RENAME TO u; DROP TABLE u",
        "DROP VIEW v",
    ];
    for sql in changes.iter().chain(&["DROP TABLE t"]) {
        bob.refuses(sql, "only its creator, ann,").await;
    }
    // What a manager replaces stays its creator's.
    manager.rows(&changes[..5].join(";")).await;
    ann.rows(&changes.join(";")).await;

    ann.refuses("TRUNCATE trades", "only the pool's managers").await;
    manager.rows("TRUNCATE trades").await;
}

#[tokio::test]
async fn a_view_shows_what_its_reader_may_see() {
    let pool = Pool::start(1, vec![]).await;
    pool.client(0)
        .await
        .rows("CREATE VIEW users AS SELECT DISTINCT user_name FROM system.jobs WHERE kind = 'Query'")
        .await;
    assert_eq!(user(&pool, "reader").await.rows("SELECT * FROM users").await, ["reader"]);
    assert_eq!(pool.client(0).await.rows("SELECT * FROM users ORDER BY 1").await, ["owner", "reader"]);
}

#[tokio::test]
async fn views_that_nest_too_deeply_or_double_each_time_are_refused() {
    let pool = Pool::start(1, vec![]).await;
    let mut client = pool.client(0).await;
    let chain = |step: &dyn Fn(usize) -> String| (1..=40).map(step).collect::<String>();
    let start = "CREATE VIEW a0 AS SELECT 1 AS n; CREATE VIEW b0 AS SELECT 1 AS n;";
    let deep = chain(&|at| format!("CREATE VIEW a{at} AS SELECT n + 1 AS n FROM a{};", at - 1));
    client.refuses(&format!("{start}{deep}"), "nested 32 deep at most").await;
    let wide = chain(&|at| {
        let both = format!("SELECT * FROM a{0} UNION ALL SELECT * FROM b{0};", at - 1);
        format!("CREATE VIEW a{at} AS {both} CREATE VIEW b{at} AS {both}")
    });
    client.refuses(&format!("{start}{wide}"), "once each use of a view").await;
}
