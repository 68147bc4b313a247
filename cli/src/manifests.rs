//! Reads the files of `-f`. All are checked before anything runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dorsal_crds::Job;
use dorsal_crds::manifest::{self, Manifest};

/// In the order of the files. No resource comes twice.
#[derive(Default)]
pub struct Manifests(pub Vec<Manifest>);

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut manifests = Self::default();
        for path in paths {
            for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
                manifests.add_file(&file).with_context(|| file.display().to_string())?;
            }
        }
        Ok(manifests)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.0.iter().filter_map(|manifest| if let Manifest::Job(job) = manifest { Some(job) } else { None })
    }

    pub fn job(&self, name: &str) -> Option<&Job> {
        self.jobs().find(|job| job.metadata.name.as_deref() == Some(name))
    }

    fn add_file(&mut self, file: &Path) -> Result<()> {
        let text = match file == "-" {
            true => std::io::read_to_string(std::io::stdin())?,
            false => std::fs::read_to_string(file)?,
        };
        for new in manifest::parse(&text)? {
            let (kind, name) = (new.kind(), new.name());
            match self.0.iter().find(|earlier| (earlier.kind(), earlier.name()) == (kind, name)) {
                Some(earlier) => ensure!(*earlier == new, "{kind} {name} is given twice, and differently"),
                None => self.0.push(new),
            }
        }
        Ok(())
    }
}

/// A folder stands for the manifests directly in it, as it does for kubectl.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|kind| ["yaml", "yml", "json"].iter().any(|known| kind == *known))
    });
    ensure!(!files.is_empty(), "it has no .yaml, .yml or .json file");
    files.sort();
    Ok(files)
}
