//! `dorsal watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Home, READINGS};

#[test]
fn it_prints_changes_and_resumes_after_a_restart() {
    let mut home = Home::new();
    home.write("table.yaml", READINGS);
    let server = home.serve(&["-f", "table.yaml"]);
    // Gives the first position, and the first lines after `script` has run.
    let watch = |home: &Home, flags: &[&str], script: &str, count| {
        let mut command = home.command(&["watch", "readings", "--where", "value > 0"]);
        let mut process = command.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let note = BufReader::new(process.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        home.csv(script);
        let lines: Vec<_> =
            BufReader::new(process.stdout.take().unwrap()).lines().take(count).map(Result::unwrap).collect();
        process.kill().unwrap();
        process.wait().unwrap();
        (note.strip_prefix("watching from ").unwrap().to_owned(), lines)
    };
    let (position, lines) =
        watch(&home, &[], "INSERT INTO readings VALUES ('2024-03-01', 1, 'a'), ('2024-03-01', 0, 'b')", 1);
    assert_eq!(lines, [r#"{"_change":"add","ts":"2024-03-01T00:00:00","value":1.0,"note":"a"}"#]);
    drop(server);

    let _server = home.serve(&[]);
    let (_, lines) =
        watch(&home, &["--from", &position, "-o", "csv"], "UPDATE readings SET value = value * 2", 4);
    let day = "2024-03-01T00:00:00";
    assert_eq!(
        lines.join(" "),
        format!("_change,ts,value,note add,{day},1.0,a remove,{day},1.0,a add,{day},2.0,a")
    );
    home.fails(&["watch", "readings", "--where", "cost > 0"], &["cost"]);
    home.fails(&["watch", "readings", "-o", "table"], &["use json"]);
}
