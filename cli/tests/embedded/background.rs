//! Streams and ScheduledJobs with no cluster. The cluster's tests have those of Python, as they need pyarrow.

use crate::support::{Home, QUICKSTART, READINGS, job};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

fn copying(home: &Home, value: &str) {
    let stream = format!(
        "stream: {{table: readings, start: Latest, into: copies, sql: 'SELECT ts, {value} AS value FROM readings'}}"
    );
    let copies = READINGS.replace("name: readings", "name: copies");
    home.write("all.yaml", format!("{READINGS}---{copies}{}", job("copy", &stream)));
}

#[test]
fn the_examples_give_the_bars_of_a_query() {
    let (mut home, [minute, daily]) =
        (Home::new(), ["minute", "daily"].map(|name| format!("{EXAMPLES}/{name}-bars.yaml")));
    home.write("quickstart.yaml", std::fs::read_to_string(QUICKSTART).unwrap().replace("100000", "30000"));
    home.text(&["run", "--data", "data", "-f", "quickstart.yaml", &minute]);
    let _server = home.serve(&["-f", "quickstart.yaml", &minute, &daily]);
    let bars = |bin: &str, rows: &str| {
        home.csv(&format!(
            "SELECT {bin} AS t, symbol, first(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
                    last(price ORDER BY ts) AS close, sum(size) AS volume
             FROM demo_trades WHERE {rows} GROUP BY 1, 2 ORDER BY 1, 2"
        ))
    };
    let stored = |time: &str, table: &str| {
        home.csv(&format!(
            "SELECT {time} AS t, symbol, open, high, low, close, volume FROM {table} ORDER BY 1, 2"
        ))
    };
    assert_eq!(stored("minute", "minute_bars"), bars("date_bin('1 minute', ts)", "true"));

    for runs in ["1", "2"] {
        let run = home.text(&["trigger", "daily-bars", "--time", "2024-03-05 23:00"]);
        home.until("SELECT count(*) FROM system.commits WHERE job_name LIKE 'daily-bars-t%'", runs);
        assert_eq!(home.text(&["result", run.trim(), "-o", "csv"]), "count\n10\n");
        assert_eq!(stored("trade_date", "daily_bars"), bars("trade_date", "trade_date = '2024-03-04'"));
    }
    home.fails(&["trigger", "daily-bars", "--time", "tomorrow"], &["is not a time"]);
    home.fails(&["trigger", "nightly"], &["no ScheduledJob nightly"]);
}

#[test]
fn a_stream_resumes_by_name_is_rebuilt_when_edited_and_stays_ended_once_cancelled() {
    let mut home = Home::new();
    let insert = |home: &Home, value: u8| {
        home.csv(&format!("INSERT INTO readings VALUES ('2024-03-01', {value}, '')"))
    };
    let total = "SELECT sum(value) FROM copies";
    copying(&home, "value");
    let server = home.serve(&["-f", "all.yaml"]);
    insert(&home, 1);
    home.until(total, "1.0");
    drop(server);

    let server = home.serve(&[]);
    insert(&home, 2);
    drop(server);
    copying(&home, "misspelt");
    home.fails(&["run", "--data", "data", "-f", "all.yaml"], &["misspelt"]);
    copying(&home, "value * 10");
    let mut server = home.serve(&["-f", "all.yaml"]);
    home.until(total, "30.0");

    home.text(&["cancel", "copy"]);
    server.note("error: Job copy failed: Cancelled");
    drop(server);
    home.fails(&["run", "--data", "data", "-f", "all.yaml"], &["the batches that it committed stay"]);
}
