//! Starts the Python runner with the `python3` on the PATH. It ends when this process does.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use dorsal_runner::{FILES, PACKAGE};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;

pub struct Runner {
    /// The runner exits when its standard input closes, which happens when this handle is dropped.
    process: OnceCell<Child>,
    folder: TempDir,
    memory_bytes: u64,
}

impl Runner {
    pub fn new(memory_bytes: u64) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        Ok(Self { process: OnceCell::new(), folder, memory_bytes })
    }

    /// Does nothing if it has been started before.
    pub async fn start(&self) -> Result<()> {
        self.process.get_or_try_init(|| self.spawn()).await.map(drop)
    }

    async fn spawn(&self) -> Result<Child> {
        let Self { folder, memory_bytes, .. } = self;
        let package = folder.path().join(PACKAGE);
        std::fs::create_dir_all(&package)?;
        FILES.iter().try_for_each(|(name, source)| std::fs::write(package.join(name), source))?;
        // Stay in the user's working folder, so that relative entries in PATH and PYTHONPATH keep their meaning.
        let main =
            format!("import sys; sys.path[0] = sys.argv.pop(1); from {PACKAGE}.__main__ import main; main()");
        let mut process = Command::new("python3")
            .args(["-c", &main])
            .args([folder.path(), &folder.path().join("socket")])
            .args(["--attached", &format!("--memory-bytes={memory_bytes}"), "--scratch"])
            .arg(folder.path().join("scratch"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A separate process group keeps Ctrl-C from reaching the runner. The runner stops cleanly when this
            // process exits.
            .process_group(0)
            .spawn()
            .context("Python code needs python3 on the PATH, with pyarrow; cannot start it")?;
        let mut said = BufReader::new(process.stdout.take().context("python3 has no output")?).lines();
        loop {
            let line = said.next_line().await?;
            ensure!(line.is_some(), "python3 cannot run Dorsal's Python, as it says above");
            if line.as_deref() == Some("ready") {
                return Ok(process);
            }
        }
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }
}
