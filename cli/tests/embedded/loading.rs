//! From a vendor's file to a table, as the manual tells it.

use std::fs::File;

use crate::support::{Home, READINGS, job};

const BARS: &str = "20110103 090100;126.35;1579\r\n20110204 090200;126.45;300\r\n";

#[test]
fn the_printed_schema_takes_the_file_once_for_an_id_and_a_day_can_be_replaced() {
    let mut home = Home::new();
    home.write("SPY bars 2011.csv", BARS);
    let reading = ["--no-header", "--columns", "ts,Close,no"];
    home.write("table.yaml", home.text(&[&["schema", "SPY bars 2011.csv"][..], &reading].concat()));
    let _server = home.serve(&["-f", "table.yaml"]);
    for _ in 0..2 {
        home.text(&[&["load", "spy-bars", "SPY bars 2011.csv", "--id", "2011"][..], &reading].concat());
    }
    home.write("fix", r#"{"ts": 1296810120, "close": 127}"#);
    let replace =
        ["load", "spy_bars", "-", "--format=json", "--epoch-unit=s", "--replace", "ts >= '2011-02-01'"];
    home.fails(&replace, &["standard input: the file is empty"]);
    let fixed = home.command(&replace).stdin(File::open(home.path("fix")).unwrap()).output().unwrap();
    let said = "note: standard input has no column no, so it is NULL\nspy_bars: loaded 1 row in place of 1\n";
    assert_eq!(String::from_utf8(fixed.stderr).unwrap(), said);
    let expected = "ts,close,no\n2011-01-03T09:01:00,126.35,1579\n2011-02-04T09:02:00,127.0,\n";
    assert_eq!(home.csv("SELECT * FROM spy_bars ORDER BY ts"), expected);
}

#[test]
fn a_job_loads_from_a_folder_once_and_retention_applies_at_the_next_start() {
    let home = Home::new();
    home.write("old.csv", "ts,value\n2001-01-01,1\n2201-01-01,2\n");
    let jobs = job("fill", "load: {table: readings, source: drop, paths: ['*.csv']}")
        + &job("total", "after: [fill], sql: SELECT sum(value) AS total FROM readings");
    home.write("all.yaml", format!("{READINGS}{jobs}"));
    let run =
        ["run", "-f", "all.yaml", "--data", "data", "--job", "total", "-o", "csv", "--source", "drop=."];
    home.fails(&run[..9], &["source drop", "--source NAME=DIR"]);
    assert_eq!([home.text(&run), home.text(&run)], ["total\n3.0\n"; 2]);
    home.write("all.yaml", format!("{READINGS}  retention: {{column: ts, days: 400}}\n{jobs}"));
    assert_eq!(home.text(&run), "total\n2.0\n");
}
