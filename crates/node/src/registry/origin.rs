//! Who asked for a job, and so who may see it and stop it.

use dorsal_error::Result;
use dorsal_protocol::{Caller, JOBS_USER, Right};
use serde::{Deserialize, Serialize};

/// Who asked for a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// A Job resource, with its name.
    Job(String),
    /// A client, with its user's name.
    Query(String),
    Load(String),
    /// The worker itself.
    Compaction,
    Retention,
    KeyCheck,
    /// It changes a table's columns as its manifest asks.
    Alteration,
    /// It copies removed rows into an archive, or the timeline into a page.
    History,
    /// It fills a new pool from a backup.
    Restore,
}

impl Origin {
    pub const KINDS: [&str; 9] =
        ["Job", "Query", "Load", "Compaction", "Retention", "KeyCheck", "Alteration", "History", "Restore"];
    pub const INTERACTIVE_KINDS: [&str; 2] = ["Query", "Load"];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Job(_) => "Job",
            Self::Query(_) => "Query",
            Self::Load(_) => "Load",
            Self::Compaction => "Compaction",
            Self::Retention => "Retention",
            Self::KeyCheck => "KeyCheck",
            Self::Alteration => "Alteration",
            Self::History => "History",
            Self::Restore => "Restore",
        }
    }

    pub fn is_maintenance(&self) -> bool {
        matches!(
            self,
            Self::Compaction
                | Self::Retention
                | Self::KeyCheck
                | Self::Alteration
                | Self::History
                | Self::Restore
        )
    }

    pub fn job_name(&self) -> Option<&str> {
        if let Self::Job(name) = self { Some(name) } else { None }
    }

    /// All Jobs count as one user.
    pub fn owner(&self) -> Option<&str> {
        self.user().or(self.job_name().map(|_| JOBS_USER))
    }

    /// The client's user.
    pub fn user(&self) -> Option<&str> {
        if let Self::Query(user) | Self::Load(user) = self { Some(user) } else { None }
    }

    pub fn is_visible_to(&self, caller: &Caller) -> bool {
        match self {
            Self::Job(_) => caller.rights.contains(&Right::SeeJobs),
            Self::Query(user) | Self::Load(user) => {
                *user == caller.name || caller.rights.contains(&Right::Manage)
            }
            Self::Compaction
            | Self::Retention
            | Self::KeyCheck
            | Self::Alteration
            | Self::History
            | Self::Restore => true,
        }
    }

    pub fn check_may_be_stopped_by(&self, caller: &Caller) -> Result<()> {
        match self {
            Self::Job(_) => caller.check(Right::StopJobs),
            _ if self.user() == Some(&caller.name) => Ok(()),
            _ => caller.check(Right::Manage),
        }
    }
}
