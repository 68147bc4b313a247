//! `dorsal backup`, `dorsal restore`, a Backup in `dorsal serve`, and reading the past.

use crate::support::{Home, READINGS, job};

const SUM: &str = "SELECT count(*), sum(value) FROM readings";

/// Its folder `data` has two rows in a declared table, and a view and a table that SQL has made.
fn filled() -> Home {
    let home = Home::new();
    let fill = "INSERT INTO readings VALUES ('2024-03-01', 1, 'a'), ('2024-03-02', 2, 'b'); \
                CREATE TABLE limits AS SELECT 5 AS most; CREATE VIEW notes AS SELECT note FROM readings";
    home.write("fill.yaml", format!("{READINGS}{}", job("fill", &format!("sql: {fill:?}"))));
    home.text(&["run", "--data", "data", "-f", "fill.yaml"]);
    home
}

fn query(home: &Home, data: &str, sql: &str) -> String {
    home.write("query.yaml", job("query", &format!("sql: {sql:?}")));
    home.text(&["run", "--data", data, "-f", "query.yaml", "-o", "csv"]).lines().last().unwrap().into()
}

#[test]
fn a_folder_comes_back_whole_and_its_job_does_not_write_again() {
    let home = filled();
    let first = home.text(&["backup", "vault", "--data", "data"]);
    query(&home, "data", "DELETE FROM readings WHERE value = 1");
    home.text(&["backup", "vault", "--data", "data"]);

    home.text(&["restore", "vault", "--data", "newest"]);
    assert_eq!(query(&home, "newest", SUM), "1,2.0");
    home.text(&["restore", "vault", "--data", "older", "--backup", first.trim()]);
    home.text(&["run", "--data", "older", "-f", "fill.yaml"]);
    assert_eq!(query(&home, "older", SUM), "2,3.0");
    assert_eq!(query(&home, "older", "SELECT max(note), max(most) FROM notes, limits"), "b,5");

    let beside = ["restore", "vault", "--data", "data", "--backup", first.trim(), "--table", "readings"];
    home.fails(&beside, &["the name readings is taken"]);
    home.text(&[&beside[..], &["--into", "before"]].concat());
    assert_eq!(
        query(&home, "data", "SELECT * FROM before EXCEPT SELECT * FROM readings"),
        "2024-03-01T00:00:00,1.0,a"
    );
}

#[test]
fn a_mistaken_command_is_refused_and_harms_nothing() {
    let mut home = filled();
    home.fails(&["backup", "vault", "--data", "nothing"], &["nothing is not a data folder"]);
    home.fails(&["backup", "data/vault", "--data", "data"], &["outside the data folder"]);
    home.fails(&["backup", "gs://vault", "--data", "data"], &["neither a folder nor s3://"]);
    let name = home.text(&["backup", "vault", "--data", "data"]);
    home.fails(&["restore", "vault", "--data", "data"], &["a restore overwrites nothing"]);
    home.fails(
        &["restore", "vault", "--data", "new", "--backup", "monday"],
        &["no backup monday", name.trim()],
    );

    let file = home.path("vault/files").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut content = std::fs::read(&file).unwrap();
    content[9] ^= 1;
    std::fs::write(&file, &content).unwrap();
    let damaged = format!("backup {} is damaged", name.trim());
    home.fails(
        &["restore", "vault", "--data", "new"],
        &[&damaged, file.file_name().unwrap().to_str().unwrap()],
    );

    // The next backup sends the changed file again, and the refused restores have left the folder usable.
    home.text(&["backup", "vault", "--data", "data", "--keep-last", "1"]);
    home.text(&["restore", "vault", "--data", "new"]);
    assert_eq!(query(&home, "new", SUM), "2,3.0");
    assert_eq!(home.path("vault/backups").read_dir().unwrap().count(), 1);

    let _server = home.serve(&[]);
    home.fails(&["backup", "vault", "--data", "data"], &["apply a Backup resource"]);
}

#[test]
fn a_running_server_is_backed_up_by_a_resource() {
    let mut home = filled();
    std::fs::create_dir(home.path("vault")).unwrap();
    let _server = home.serve(&["--destination", "vault=vault", "--allow-host-access"]);
    let backup =
        "{apiVersion: dorsal.dev/v1alpha1, kind: Backup, metadata: {name: once}, spec: {destination: vault}}";
    home.write("backup.yaml", backup);
    home.text(&["apply", "-f", "backup.yaml"]);
    home.until_prints(&["get", "dbackup"], |listed| listed.contains("BackedUp"));
    assert_eq!(home.csv("SELECT folder FROM system.backups"), "folder\nvault/once\n");

    home.text(&["delete", "dbackup", "once"]);
    home.text(&["restore", "vault/once", "--data", "copy"]);
    assert_eq!(query(&home, "copy", SUM), "2,3.0");
}

#[test]
fn as_of_reads_every_table_as_it_was_after_a_restart() {
    let mut home = filled();
    let server = home.serve(&[]);
    home.csv("CREATE SNAPSHOT whole; DELETE FROM readings; UPDATE limits SET most = 6");
    drop(server);
    let _server = home.serve(&[]);
    let both = "SELECT (SELECT count(*) FROM notes), most FROM limits";
    let as_of =
        |moment| home.text(&["sql", "-o", "csv", "--as-of", moment, both]).lines().last().unwrap().to_owned();
    let last = home.csv("SELECT max(sequence) FROM system.commits WHERE rows_removed > 0");
    assert_eq!([as_of("whole"), as_of(last.lines().last().unwrap())], ["2,5", "0,6"]);
    home.fails(&["sql", "--as-of", "2020-01-01", both], &["the earliest time that is kept is"]);
}
