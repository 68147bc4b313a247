//! JSON Lines.

use crate::{Loaded, assert_refused, load, table};

fn lines(content: &str) -> Result<Loaded, String> {
    load(&table(&["id BIGINT", "price DECIMAL(30,2)", "note VARCHAR"]), "f.jsonl", content)
}

#[test]
fn keys_bind_by_name_and_numbers_stay_exact() {
    let content = concat!(
        "\u{feff}",
        r#"{"ID": 9007199254740993, "price": 12345678901234567890.05, "note": "\u00e9\n"}"#,
        "\r\n\n",
        r#"{"note": {"a": [1]}, "id": 1.000, "price": null}"#,
        "\n",
        r#"{"note": "", "price": "1.5"}"#,
    );
    let expected = ["9007199254740993|12345678901234567890.05|é\n", r#"1|<null>|{"a": [1]}"#, "<null>|1.50|"];
    assert_eq!(lines(content).unwrap().rows, expected);
    assert_eq!(
        lines(r#"{"id": 1, "note": null}"#).unwrap().notes,
        ["f.jsonl has no column price, so it is NULL"]
    );
}

#[test]
fn a_bad_line_is_named() {
    for (second, expected) in [
        (r#"{"id": 1.5}"#, "f.jsonl, line 3, column id: cannot load \"1.5\" as BIGINT"),
        (r#"{"di": 1}"#, "line 3: the table has no column \"di\""),
        (r#"{"id": 1, "Id": 2}"#, "line 3: \"Id\" names column id a second time"),
        (r#"{"id": 1} {"id": 2}"#, "line 3: each line must be one JSON object"),
        (r#"[{"id": 1}]"#, "line 3: each line must be one JSON object"),
        (r#"{"id": 1"#, "line 3: each line must be one JSON object"),
    ] {
        assert_refused(lines(&format!("{{}}\n\n{second}")), expected);
    }
}
