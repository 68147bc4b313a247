//! A data folder in each stored format opens, whole, and can be written to.

use std::path::Path;

use crate::support::Home;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn format_1_opens_with_its_checkpoint_and_without() {
    for use_checkpoint in [true, false] {
        let mut home = Home::new();
        copy(&Path::new(FORMAT_1).join("volume"), &home.path("data"));
        if use_checkpoint {
            copy(&Path::new(FORMAT_1).join("checkpoint"), &home.path("data"));
        }
        let _server = home.serve(&[]);
        let full = "true,-1,15,9007199254740993,0.1,-2.5,1234567890123456789012345678901234.5678,żółw,\\x00ff,\
                    1969-12-31,23:59:59.999999999,2024-03-01T10:00:00.000000001,2024-03-01T20:00:00Z";
        let pruned = "SELECT * FROM every_type WHERE h = 'żółw' AND c = 15 AND j < '1970-01-01' AND g > 1";
        assert_eq!(home.csv(pruned).lines().nth(1), Some(full));
        let sparse = home.csv("SELECT * FROM every_type WHERE h = ''");
        assert_eq!(sparse.lines().nth(1), Some(",,0,,,,,\"\",,,,,2024-03-01T00:00:00Z"));
        assert_eq!(home.text(&["result", "fill", "-o", "csv"]), "answer\n42\n");
        home.fails(&["result", "broken"], &["Divide by zero"]);

        // New rows must join the old partitions, so the keys are still made the same way.
        home.csv("INSERT INTO every_type SELECT * FROM every_type; INSERT INTO listed SELECT * FROM listed");
        let expected = "partition_key,row_count\n\
                        \"m=2024-03-01/h=bucket 82/c=[0, 10)\",2\n\
                        \"m=2024-03-02/h=bucket 57/c=[10, 20)\",2\n\
                        venue=list 1/day=2024-03-01,2\n";
        assert_eq!(home.csv("SELECT partition_key, row_count FROM system.replicas ORDER BY 1"), expected);
    }
}

#[test]
fn format_1_keeps_the_ids_of_loads_and_the_order_of_segments() {
    let mut home = Home::new();
    copy(&Path::new(FORMAT_1).join("loaded/volume"), &home.path("data"));
    let _server = home.serve(&[]);
    home.write("again.csv", "k,n\n0,4\n");
    home.text(&["load", "ties", "again.csv", "--id", "first"]);
    assert_eq!(home.csv("SELECT n FROM ties"), "n\n2\n3\n");
    assert_eq!(home.text(&["result", "fill", "-o", "csv"]), "files,bytes,rows,replaced_rows\n1,12,2,0\n");
}

#[test]
fn format_1_keeps_a_streams_open_window_and_its_unread_rows() {
    for use_checkpoint in [true, false] {
        let (home, folder) = (Home::new(), Path::new(FORMAT_1).join("stream"));
        copy(&folder.join("volume"), &home.path("data"));
        if use_checkpoint {
            copy(&folder.join("checkpoint"), &home.path("data"));
        }
        let query = "sql: \"SELECT n FROM sums ORDER BY ts\"";
        home.write("query.yaml", crate::support::job("query", query));
        home.text(&["run", "--data", "data", "-f", folder.join("made-by.yaml").to_str().unwrap()]);
        let sums = || home.text(&["run", "--data", "data", "-f", "query.yaml", "-o", "csv"]);
        assert_eq!(sums(), "n\n1\n6\n");

        // Once it is edited, it follows the table from its first open window on. The table has lost the row of 8.
        let manifests = std::fs::read_to_string(folder.join("made-by.yaml")).unwrap();
        let late = "sql: \"INSERT INTO events VALUES ('2024-03-01 00:01:00', 16), ('2024-03-02', 32)\"";
        home.write(
            "edited.yaml",
            format!("{manifests}    mode: Update\n{}", crate::support::job("late", late)),
        );
        home.text(&["run", "--data", "data", "-f", "edited.yaml"]);
        assert_eq!(sums(), "n\n1\n6\n32\n");
    }
}

#[test]
fn the_first_delete_in_a_folder_of_format_1_can_be_undone() {
    let mut home = Home::new();
    copy(&Path::new(FORMAT_1).join("loaded/volume"), &home.path("data"));
    let _server = home.serve(&[]);
    home.csv("DELETE FROM ties WHERE n = 2");
    let before = home.csv("SELECT max(sequence) - 1 FROM system.commits WHERE rows_removed = 1");
    home.csv(&format!("RESTORE TABLE ties TO {}", before.lines().last().unwrap()));
    assert_eq!(home.csv("SELECT n FROM ties ORDER BY n"), "n\n2\n3\n");
}
