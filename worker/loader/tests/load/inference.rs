//! The columns that a file suggests.

use serde_json::{Value, json};

use crate::{file, reader};

fn columns(options: Value, name: &str, content: &str) -> Result<String, String> {
    let columns = reader(options)?.columns(name, file(content)).map_err(|error| error.to_string())?;
    let text = columns.iter().map(|column| {
        format!("{} {}{}", column.name, column.column_type, if column.nullable { "" } else { "!" })
    });
    Ok(text.collect::<Vec<_>>().join(", "))
}

#[test]
fn each_column_gets_the_narrowest_natural_type() {
    let content = "Prices\nday;ts;at;n;x;code;ok;clock;none\n\
                   20240301;2024-03-01 09:30;2024-03-01T09:30+01:00;1;1,5;007;true;09:30;\n\
                   2024.03.02;2024-03-02;2024-03-02T00:00Z;NA;2;12;false;10:00;\n";
    assert_eq!(
        columns(json!({}), "f.csv", content).unwrap(),
        "day DATE!, ts TIMESTAMP!, at TIMESTAMPTZ!, n BIGINT, x DOUBLE!, code VARCHAR!, ok BOOLEAN!, clock TIME!, none VARCHAR"
    );
    assert_eq!(
        columns(json!({}), "f.json", "{\"a\": 1}\n{\"b\": \"x\", \"a\": 0.5}").unwrap(),
        "a DOUBLE!, b VARCHAR"
    );
}

#[test]
fn a_late_value_counts() {
    let content = format!("n\n{}x\n", "1\n".repeat(20_000));
    assert_eq!(columns(json!({}), "f.csv", &content).unwrap(), "n VARCHAR!");
}

#[test]
fn a_file_with_no_header_needs_the_option() {
    let content = "1315922016,5.000000,100\n";
    assert!(columns(json!({}), "f.csv", content).unwrap_err().contains("--no-header"));
    let options = json!({"csv": {"header": false}, "epochUnit": "s"});
    assert_eq!(
        columns(options, "f.csv", content).unwrap(),
        "column1 TIMESTAMP!, column2 DOUBLE!, column3 BIGINT!"
    );
}
