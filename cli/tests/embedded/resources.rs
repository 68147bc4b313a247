//! `dorsal apply`, `get` and `delete` on a running server, and the tables that clients make there.

use crate::support::{Home, READINGS, job};

const VIEW: &str = "---\napiVersion: dorsal.dev/v1alpha1\nkind: View\nmetadata: {name: high-readings}\nspec: {sql: SELECT value FROM readings WHERE value > 1}\n";
const FILL: &str = "sql: \"INSERT INTO readings VALUES ('2024-03-01', 1, 'a'), ('2024-03-01', 2, 'b')\"";
const COUNT: &str = "SELECT count(*) FROM readings";

fn apply(home: &Home, manifests: &str) -> String {
    home.write("applied.yaml", manifests);
    home.text(&["apply", "-f", "applied.yaml"])
}

fn refuses(home: &Home, manifests: &str, cause: &str) {
    home.write("refused.yaml", manifests);
    home.fails(&["apply", "-f", "refused.yaml"], &[cause]);
}

fn until_job(home: &Home, name: &str, state: &str) {
    home.until_prints(&["get", "job", name], |text| text.contains(state));
}

#[test]
fn applied_resources_run_once_outlive_a_restart_and_go_when_deleted() {
    let mut home = Home::new();
    let server = home.serve(&[]);
    apply(&home, &job("fill", FILL));
    until_job(&home, "fill", "WaitingForTables");
    let all = format!(
        "{READINGS}{VIEW}{}{}",
        job("fill", FILL),
        job("high", "after: [fill], sql: SELECT * FROM high_readings")
    );
    assert_eq!(
        apply(&home, &all),
        "partitiontable.dorsal.dev/readings created\nview.dorsal.dev/high-readings created\n\
         job.dorsal.dev/fill unchanged\njob.dorsal.dev/high created\n"
    );
    until_job(&home, "high", "Succeeded");
    drop(server);

    let server = home.serve(&[]);
    assert_eq!(apply(&home, &all).matches("unchanged").count(), 4);
    assert_eq!(home.text(&["result", "high", "-o", "csv"]), "value\n2.0\n");
    let listed = home.text(&["get", "ptable"]);
    assert_eq!(
        listed.lines().nth(1).unwrap().split_whitespace().take(4).collect::<Vec<_>>(),
        ["readings", "True", "Serving", "2"]
    );
    refuses(&home, &job("fill", "sql: SELECT 1"), "spec.sql: cannot change");
    refuses(&home, &job("fill", &format!("{FILL}, parameters: {{a: 1}}")), "spec.parameters: cannot change");

    assert_eq!(home.text(&["delete", "-f", "applied.yaml"]).matches("deleted").count(), 4);
    home.fails(&["delete", "job", "fill"], &["not found: job.dorsal.dev/fill"]);
    drop(server);
    let _server = home.serve(&[]);
    assert_eq!(home.text(&["get", "all", "-o", "name"]), "");
    home.fails(&["sql", COUNT], &["does not exist"]);

    // The rows were retained, and a Job that a user has deleted runs again.
    apply(&home, &all.replace("sortBy", "deletionPolicy: Delete\n  sortBy"));
    home.until(COUNT, "4");
    home.text(&["delete", "ptable/readings"]);
    assert!(home.text(&["get", "dview", "-o", "wide"]).contains("readings does not exist"));
    assert_eq!(
        home.csv("CREATE TABLE readings AS SELECT 5 AS value; SELECT * FROM high_readings"),
        "value\n5\n"
    );
}

#[test]
fn a_manifest_changes_columns_only_as_it_says_and_a_refusal_applies_nothing() {
    let mut home = Home::new();
    home.write("table.yaml", format!("{READINGS}{}", job("fill", FILL)));
    let _server = home.serve(&["-f", "table.yaml"]);
    until_job(&home, "fill", "Succeeded");
    let changed = READINGS.replace(
        "{name: value, type: DOUBLE}, {name: note, type: VARCHAR}",
        "{name: label, type: VARCHAR, renamedFrom: note}",
    );
    refuses(&home, &format!("{VIEW}---{changed}"), "\"value\" is missing");
    home.fails(&["get", "view", "high-readings"], &["not found"]);
    assert!(apply(&home, &format!("{changed}  droppedColumns: [value]\n")).contains("configured"));
    assert_eq!(home.csv("SELECT * EXCLUDE (ts) FROM readings"), "label\na\nb\n");
}

#[test]
fn a_stream_follows_as_soon_as_it_is_applied_and_takes_edits() {
    let mut home = Home::new();
    let _server = home.serve(&[]);
    home.csv("CREATE TABLE a (n INT); CREATE TABLE b (n INT)");
    let stream = |value: &str, more: &str| {
        job(
            "copy",
            &format!("{more}stream: {{table: a, into: b, start: Latest, sql: SELECT {value} AS n FROM a}}"),
        )
    };
    apply(&home, &stream("n", ""));
    home.csv("INSERT INTO a VALUES (1)");
    home.until("SELECT sum(n) FROM b", "1");
    apply(&home, &stream("misspelt", ""));
    until_job(&home, "copy", "InvalidEdit");
    apply(&home, &stream("n * 10", ""));
    home.until("SELECT sum(n) FROM b", "10");
    apply(&home, &stream("n * 10", "cancel: true, "));
    until_job(&home, "copy", "Cancelled");
    home.csv("DROP TABLE a");
}

#[test]
fn only_a_flag_lets_clients_reach_the_owners_files() {
    let mut home = Home::new();
    home.write("rows.csv", "ts,value,note\n2024-03-01,1,a\n");
    let load = job("load", "load: {table: readings, source: here, paths: [rows.csv]}");
    let python = "mapReduce: {source: SELECT 1, python: 'def map(rows): return 1'}";
    let resource = |kind, spec: &str| {
        format!("apiVersion: dorsal.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: it}}\nspec: {{{spec}}}\n")
    };
    let server = home.serve(&["--source", "here=."]);
    for manifest in [
        load.clone(),
        job("python", python),
        job("export", "export: {sql: SELECT 1, destination: here, path: out}"),
        resource("ScheduledJob", &format!("schedule: '@daily', jobTemplate: {{spec: {{{python}}}}}")),
        resource("WorkerPool", "sources: [{name: keys, s3: {bucket: any, endpoint: 'http://127.0.0.1:9'}}]"),
    ] {
        refuses(&home, &manifest, "--allow-host-access");
    }
    drop(server);
    let _server = home.serve(&["--source", "here=.", "--allow-host-access"]);
    apply(&home, &format!("{READINGS}{load}"));
    home.until(COUNT, "1");
}

#[test]
fn a_loaded_file_becomes_a_table_that_can_be_printed_and_declared() {
    let mut home = Home::new();
    let _server = home.serve(&[]);
    home.write("prices.csv", "Day,Close,Zip\n2024-03-01,1.5,007\n2024-03-02,,010\n");
    home.text(&["load", "--create", "prices", "prices.csv"]);
    home.fails(&["load", "--create", "prices", "prices.csv"], &["exists already"]);
    let piped = home
        .command(&["load", "--create", "piped", "-"])
        .stdin(std::fs::File::open(home.path("prices.csv")).unwrap())
        .output();
    assert!(piped.unwrap().status.success());
    for table in ["prices", "piped"] {
        assert_eq!(
            home.csv(&format!("SELECT * FROM {table}")),
            "day,close,zip\n2024-03-01,1.5,007\n2024-03-02,,010\n"
        );
    }
    assert_eq!(
        home.text(&["get", "ptable", "-o", "name"]),
        "partitiontable.dorsal.dev/piped.default\npartitiontable.dorsal.dev/prices.default\n"
    );
    home.fails(&["delete", "ptable", "prices.default"], &["DROP TABLE"]);

    let statement = home.text(&["sql", "SHOW CREATE TABLE piped"]);
    home.csv(&format!("DROP TABLE piped; {statement}"));
    assert_eq!(home.text(&["sql", "SHOW CREATE TABLE piped"]), statement);
    apply(&home, &home.text(&["sql", "SHOW CREATE TABLE prices AS MANIFEST"]));
    home.fails(&["sql", "DROP TABLE prices"], &["belongs to the PartitionTable prices"]);
    home.until("SELECT count(*) FROM prices", "2");
}
