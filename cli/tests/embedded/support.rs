//! Runs the program in a folder of its own.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Output, Stdio};

use tempfile::TempDir;

pub const DORSAL: &str = env!("CARGO_BIN_EXE_dorsal");
pub const QUICKSTART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/quickstart.yaml");

pub const READINGS: &str = "
apiVersion: dorsal.dev/v1alpha1
kind: PartitionTable
metadata: {name: readings}
spec:
  columns: [{name: ts, type: TIMESTAMP}, {name: value, type: DOUBLE}, {name: note, type: VARCHAR}]
  partitionBy: [{column: ts, type: Value, unit: Day}]
  sortBy: [ts]
";

/// A further document for a manifest. `spec` is the inside of a YAML flow map.
pub fn job(name: &str, spec: &str) -> String {
    format!("---\napiVersion: dorsal.dev/v1alpha1\nkind: Job\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

pub struct Home {
    folder: TempDir,
    /// What `dorsal serve` told the user to export.
    environment: Vec<(String, String)>,
}

/// Dropping it is a `kill -9`.
pub struct Server {
    process: Child,
    notes: Lines<BufReader<ChildStderr>>,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Server {
    pub fn note(&mut self, start: &str) -> String {
        let found = self.notes.by_ref().map(Result::unwrap).find(|line| line.starts_with(start));
        found.unwrap_or_else(|| panic!("the server ended without saying {start:?}"))
    }
}

impl Home {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), environment: Vec::new() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(DORSAL, arguments)
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_remove("DORSAL_URL").env_remove("DORSAL_TOKEN").envs(self.environment.clone());
        command
    }

    /// Serves the folder `data`.
    pub fn serve(&mut self, arguments: &[&str]) -> Server {
        self.environment.clear();
        let mut command = self.command(&["serve", "--data", "data", "--listen", "127.0.0.1:0"]);
        let mut process =
            command.args(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let notes = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut server = Server { process, notes };
        let export = server.note("export ");
        let settings = export.split(' ').filter_map(|setting| setting.split_once('='));
        self.environment = settings.map(|(name, value)| (name.into(), value.into())).collect();
        server
    }

    pub fn bytes(&self, arguments: &[&str]) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        stdout
    }

    /// The standard output of a command that must succeed.
    pub fn text(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.bytes(arguments)).unwrap()
    }

    pub fn csv(&self, sql: &str) -> String {
        self.text(&["sql", "-o", "csv", sql])
    }

    /// Waits until the first row of a query, as CSV, is `expected`.
    pub fn until(&self, sql: &str, expected: &str) {
        self.until_prints(&["sql", "-o", "csv", sql], |text| text.lines().nth(1) == Some(expected));
    }

    pub fn until_prints(&self, arguments: &[&str], is_right: impl Fn(&str) -> bool) {
        for _ in 0..600 {
            if is_right(&self.text(arguments)) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!("{arguments:?} gives {}", self.text(arguments));
    }

    /// Asserts that the command fails and says all of `causes`. Gives its standard output.
    pub fn fails(&self, arguments: &[&str], causes: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(
            !status.success() && causes.iter().all(|cause| stderr.contains(cause)),
            "{arguments:?}: {stderr}"
        );
        String::from_utf8(stdout).unwrap()
    }
}
