//! The Backup resource. Each of its runs is a Job, which brings binding, retries and progress with it.

mod plan;

use dorsal_model::{BackupSummary, TakeBackup};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::plan::Plan;
use crate::fault::Fault;
use crate::owner::is_owned_by;
use crate::schedule::Calendar;
use crate::{Job, Phase, pool};

/// Where and when to back up, and what to keep. All but pool may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "Backup",
    doc = "Copies a pool's tables to one of its destinations while writes go on: at once, and then on any schedule. \
           Deleting the resource deletes no backup.",
    namespaced,
    status = "BackupStatus",
    derive = "PartialEq",
    shortname = "dbackup",
    category = "dorsal",
    selectable = ".spec.pool",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Last backup", type_ = "string", json_path = ".status.lastBackup.name"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.lastBackup.bytes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct BackupSpec {
    /// The WorkerPool in this namespace to back up.
    #[serde(default = "pool::default_name")]
    pub pool: String,
    /// One of the pool's destinations. The backup waits until the pool has it.
    #[schemars(length(min = 1, max = 48))]
    pub destination: String,
    /// The folder within the destination. Backups in one folder share their files, so only one pool may write there.
    /// Defaults to this resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub path: Option<String>,
    /// When to back up again, as for a CronJob, such as 0 2 * * * or @hourly. By default there is only one backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub schedule: Option<String>,
    /// The IANA zone whose clock the schedule follows. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// After each backup, all but this many of the newest are deleted. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub keep_last: Option<u32>,
    /// After each backup, those that are more than this many days old are deleted. By default there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 36500))]
    pub keep_days: Option<u32>,
    /// The alert DorsalBackupTooOld fires once the last good backup is this many seconds old. By default it fires at the
    /// second scheduled time after that backup or, with no schedule, if there is still no backup after a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_age_seconds: Option<u32>,
    /// Set it to start no more backups. One that is under way goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

/// The last good backup, and the last run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready is true once there is a backup, and for as long as no later run fails or has to wait for something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The newest backup that is whole and verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_backup: Option<BackupSummary>,
    /// The Job that is running, or that ran last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<BackupRun>,
    /// When the next backup is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// When lastBackup will count as too old.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overdue_time: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupRun {
    /// The Job's name.
    pub name: String,
    /// The time for which it was due.
    pub schedule_time: Time,
    /// The generation of the spec that it was made from.
    pub generation: i64,
    /// The Job's phase.
    pub phase: Phase,
    /// The Job's message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Backup {
    pub fn calendar(&self) -> Result<Option<Calendar>, Fault> {
        self.spec
            .schedule
            .as_ref()
            .map(|schedule| Calendar::new(schedule, self.spec.time_zone.as_deref()))
            .transpose()
    }

    pub fn owns(&self, job: &Job) -> bool {
        is_owned_by(job, self)
    }

    fn work(&self) -> TakeBackup {
        let BackupSpec { destination, path, keep_last, keep_days, .. } = self.spec.clone();
        TakeBackup { destination, path: path.unwrap_or_else(|| self.name_any()), keep_last, keep_days }
    }
}
