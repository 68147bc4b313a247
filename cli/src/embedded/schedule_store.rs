//! What the API server would hold for `dorsal serve`: each ScheduledJob's status and its runs. They are kept in the data
//! folder, so that a backfill outlives a restart.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dorsal_crds::{Job, ScheduledJob, ScheduledJobStatus};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FILE: &str = "schedules.json";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    format: u32,
    statuses: BTreeMap<String, ScheduledJobStatus>,
    runs: BTreeMap<String, Job>,
}

pub struct ScheduleStore {
    pub schedules: Vec<ScheduledJob>,
    /// By name. Those of a ScheduledJob that has left the manifests stay as they are.
    pub runs: BTreeMap<String, Job>,
    folder: PathBuf,
    saved: Stored,
}

impl ScheduleStore {
    pub fn open(folder: &Path, manifests: &[ScheduledJob]) -> Result<Self> {
        let path = folder.join(FILE);
        let saved = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Stored { format: FORMAT, statuses: [].into(), runs: [].into() }
            }
            read => (read.map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_slice(&text)?)))
                .with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(
            saved.format <= FORMAT,
            "{} has format {}, which needs a newer dorsal",
            path.display(),
            saved.format
        );
        let mut schedules = manifests.to_vec();
        for schedule in &mut schedules {
            schedule.metadata.uid = schedule.metadata.name.clone();
            schedule.status = saved.statuses.get(&schedule.name_any()).cloned();
        }
        Ok(Self { schedules, runs: saved.runs.clone(), folder: folder.into(), saved })
    }

    pub fn schedule(&self, name: &str) -> Result<&ScheduledJob> {
        let found = self.schedules.iter().find(|schedule| schedule.name_any() == name);
        found.with_context(|| format!("the manifests have no ScheduledJob {name}"))
    }

    /// Returns whether anything had changed.
    pub fn save(&mut self) -> Result<bool> {
        let mut now = Stored { runs: self.runs.clone(), ..self.saved.clone() };
        now.statuses.extend(
            self.schedules
                .iter()
                .filter_map(|schedule| Some((schedule.name_any(), schedule.status.clone()?))),
        );
        if now == self.saved {
            return Ok(false);
        }
        let write = || -> Result<()> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(&now)?)?;
            file.as_file().sync_all()?;
            file.persist(self.folder.join(FILE))?;
            Ok(std::fs::File::open(&self.folder)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write {FILE} in {}", self.folder.display()))?;
        self.saved = now;
        Ok(true)
    }
}
