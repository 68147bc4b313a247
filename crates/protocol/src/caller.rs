//! A user, and what they may do.

use std::collections::BTreeSet;

use dorsal_error::{FailureKind, Result};
use dorsal_model::{Owner, Share, UserLimits};
use serde::{Deserialize, Serialize};

/// The user that every Job runs as, whoever applied it.
pub const JOBS_USER: &str = "system:dorsal:jobs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Right {
    Read,
    Write,
    /// To make tables and views in SQL, and to alter and drop one's own.
    Create,
    /// To see and stop other users' queries and loads, and to alter and drop their tables and views, to purge a table,
    /// and to make and drop snapshots.
    Manage,
    /// To see Jobs in `system.jobs`, and fetch their results and logs.
    SeeJobs,
    StopJobs,
    /// To define functions in Python.
    Python,
}

impl Right {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Write, Self::Create, Self::Manage, Self::SeeJobs, Self::StopJobs, Self::Python];

    /// The verb and the resource by which a role grants it.
    pub fn rule(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read", "workerpools"),
            Self::Write => ("write", "workerpools"),
            // On the resource itself, this verb would let a user make WorkerPools.
            Self::Create => ("create", "workerpools/tables"),
            Self::Manage => ("manage", "workerpools"),
            Self::SeeJobs => ("get", "jobs"),
            Self::StopJobs => ("patch", "jobs"),
            Self::Python => ("create", "workerpools/functions"),
        }
    }

    fn action(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Create => "create, alter or drop tables and views",
            Self::Manage => "stop others' jobs, purge tables, or make or drop snapshots",
            Self::SeeJobs => "see Jobs",
            Self::StopJobs => "stop Jobs",
            Self::Python => "define functions in Python",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub rights: BTreeSet<Right>,
    /// The highest priority and parallelism that their jobs may have.
    pub cap: Share,
    #[serde(default)]
    pub limits: UserLimits,
}

impl Caller {
    /// A user who may do anything.
    pub fn owner(name: &str) -> Self {
        Self { name: name.into(), rights: Right::ALL.into(), cap: Share::MOST, limits: UserLimits::default() }
    }

    /// A Job has a writer's rights, and may run Python. Its result is for others to read, so it sees nobody's queries.
    pub fn jobs() -> Self {
        Self {
            rights: [Right::Read, Right::Write, Right::Create, Right::SeeJobs, Right::Python].into(),
            ..Self::owner(JOBS_USER)
        }
    }

    /// The user as the threads and the memory of their jobs are charged.
    pub fn as_owner(&self) -> Owner {
        Owner { user: self.name.clone(), max_memory_bytes: self.limits.max_memory_bytes }
    }

    pub fn check(&self, right: Right) -> Result<()> {
        let (name, action, (verb, resource)) = (&self.name, right.action(), right.rule());
        let resource =
            if resource.contains('/') { resource.into() } else { format!("{resource}.dorsal.dev") };
        let flag = if right == Right::Python { ", or with `dorsal serve` the flag --python" } else { "" };
        match self.rights.contains(&right) {
            true => Ok(()),
            false => Err(FailureKind::Forbidden.because(format!(
                "{name} may not {action} in this pool; it needs the verb {verb} on {resource}{flag}"
            ))),
        }
    }
}
