//! The ScheduledJob resource, and the Jobs that are its runs.

mod calendar;
mod plan;
mod successes;
#[cfg(test)]
mod tests;
mod trigger;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::LocalObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

pub use self::calendar::Calendar;
pub use self::plan::{Plan, Run, plan};
pub use self::successes::TimeRange;
pub use self::trigger::{Trigger, TriggerRequest, TriggerStatus};
use crate::fault::Fault;
use crate::owner::{is_owned_by, owned_by};
use crate::{Job, JobSpec, Phase};

pub const TIME_PARAMETER: &str = "scheduled_time";
pub const DATE_PARAMETER: &str = "scheduled_date";
/// On each run, with its ScheduledJob's name.
const LABEL: &str = "dorsal.dev/scheduled-job";

/// When to run what. Every field may change, and applies to the runs that follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "dorsal.dev",
    version = "v1alpha1",
    kind = "ScheduledJob",
    doc = "Makes a Job at each time of a schedule, as a CronJob does. Deleting it deletes its Jobs.",
    namespaced,
    status = "ScheduledJobStatus",
    derive = "PartialEq",
    shortname = "sjob",
    category = "dorsal",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Last run", type_ = "date", json_path = ".status.lastScheduleTime"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.lastRun.phase"),
    printcolumn(name = "Last success", type_ = "date", json_path = ".status.lastSuccessfulTime"),
    printcolumn(name = "Next run", type_ = "string", json_path = ".status.nextScheduleTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledJobSpec {
    /// Minute, hour, day of the month, month and day of the week, as in 30 2 * * 1-5, or a name
    /// such as @daily. Sunday is 0. If both days are restricted, either may match.
    #[schemars(length(max = 256))]
    pub schedule: String,
    /// An IANA zone, such as America/New_York. A time that its clocks skip runs once, when they have
    /// changed, and one that they repeat runs the first time. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// What to do when a run is due and the last has not ended: Allow both, Forbid the new one until
    /// then, or Replace the old one by cancelling it. Under Forbid and Replace, a triggered run waits
    /// for its turn and cancels nothing. Defaults to Allow.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// A run that cannot be made within so many seconds of its time is left out. By default the
    /// latest missed run is made however late.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX))]
    pub starting_deadline_seconds: Option<u32>,
    /// Makes no runs, and leaves alone those that have started. Defaults to false.
    #[serde(default)]
    pub suspend: bool,
    /// How many succeeded runs are kept, with their results. Defaults to 3.
    #[serde(default = "three")]
    #[schemars(range(max = i32::MAX))]
    pub successful_jobs_history_limit: u32,
    /// How many failed or cancelled runs are kept. Defaults to 1.
    #[serde(default = "one")]
    #[schemars(range(max = i32::MAX))]
    pub failed_jobs_history_limit: u32,
    /// What each run is.
    pub job_template: JobTemplate,
}

fn three() -> u32 {
    3
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobTemplate {
    /// For each run's Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// A Job's spec, without priority, cancel, suspend and stream. Runs have priority 4, and the parameters
    /// scheduled_time, in UTC, and scheduled_date, in timeZone. Its after may name other ScheduledJobs, and
    /// a run then waits for their latest run at or before its own time.
    #[serde(serialize_with = "as_template")]
    pub spec: JobSpec,
}

/// The fields of a Job's spec that a template lacks.
pub(crate) const NOT_IN_TEMPLATE: [&str; 7] =
    ["priority", "cancel", "suspend", "stream", "backup", "restore", "scheduledBy"];

fn as_template<S: Serializer>(spec: &JobSpec, serializer: S) -> Result<S::Ok, S::Error> {
    let mut value = serde_json::json!(spec);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !NOT_IN_TEMPLATE.contains(&name.as_str()));
    }
    value.serialize(serializer)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Its labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Its annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

/// The last run and the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledJobStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready is true while the schedule is followed or suspended. Its message says what comes next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The runs that have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<LocalObjectReference>,
    /// The time for which the last run was made. Runs from `dorsal trigger` do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    /// That run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<LastRun>,
    /// When a run last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_successful_time: Option<Time>,
    /// The times for which a run has succeeded, as the latest 100 ranges. A ScheduledJob that is after this one
    /// looks here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<TimeRange>,
    /// How far each `dorsal trigger` has come, for those that are under way and some that have ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<TriggerStatus>,
    /// When the next run is due, unless the schedule is suspended or wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// The schedule and zone that are followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// Since when. No run is made for an earlier time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    /// The Job's name.
    pub name: String,
    /// Its phase when it was last seen.
    pub phase: Phase,
}

impl ScheduledJobSpec {
    pub fn calendar(&self) -> Result<Calendar, Fault> {
        Calendar::new(&self.schedule, self.time_zone.as_deref())
    }
}

impl ScheduledJob {
    /// The run that the schedule asks for at `time`. Its name keeps it from being made twice.
    fn scheduled_run(&self, time: Timestamp, calendar: &Calendar) -> Job {
        self.run(run_name(&self.name_any(), time), time, calendar)
    }

    fn run(&self, name: String, time: Timestamp, calendar: &Calendar) -> Job {
        let JobTemplate { metadata, mut spec } = self.spec.job_template.clone();
        spec.scheduled_by = Some(self.name_any());
        spec.parameters.insert(TIME_PARAMETER.into(), format!("{time:.0}").into());
        spec.parameters.insert(DATE_PARAMETER.into(), calendar.date(time).to_string().into());
        let (mut job, metadata) = (Job::new(&name, spec), metadata.unwrap_or_default());
        (job.metadata.labels, job.metadata.annotations) = (metadata.labels, metadata.annotations);
        job.labels_mut().insert(LABEL.into(), self.name_any());
        job.metadata.namespace = self.namespace();
        job.metadata.owner_references = owned_by(self);
        job
    }

    pub fn owns(&self, job: &Job) -> bool {
        is_owned_by(job, self)
    }

    /// The Job as a run of this one, if it is that.
    pub fn as_run(&self, job: &Job) -> Option<Run> {
        let end = job.status.as_ref().and_then(|status| status.completion_time.as_ref());
        let status = job.status.as_ref();
        self.owns(job).then(|| Run {
            time: job.scheduled_time(),
            trigger: Trigger::of(job),
            message: status.map(|status| status.message.clone()).unwrap_or_default(),
            lacks: status.filter(|status| status.lacks_something()).map(|status| status.message.clone()),
            is_under_way: status
                .and_then(|status| status.subtasks.as_ref())
                .is_some_and(|counts| counts.total > 0),
            is_outdated: !job.phase().is_final() && !self.would_make(&job.spec),
            ..Run::new(job.name_any(), job.phase(), end.map(|end| end.0))
        })
    }

    /// Whether a new run would do the same work in the same place.
    fn would_make(&self, run: &JobSpec) -> bool {
        let (template, mut parameters) = (&self.spec.job_template.spec, run.parameters.clone());
        parameters.retain(|name, _| ![TIME_PARAMETER, DATE_PARAMETER].contains(&name.as_str()));
        (&template.pool, &template.after, template.work(), &template.as_of, &template.parameters)
            == (&run.pool, &run.after, run.work(), &run.as_of, &parameters)
    }

    /// The time in the name of a run that the schedule made.
    pub fn time_of(&self, run: &str) -> Option<Timestamp> {
        let minutes = run.strip_prefix(&self.name_any())?.strip_prefix('-')?.parse::<i64>().ok()?;
        Timestamp::from_second(minutes.checked_mul(60)?).ok()
    }

    /// Whether status holds all that it needs of an ended run. Until then the run must stay, or a new
    /// operator would make it again.
    pub fn has_recorded(&self, run: &Run) -> bool {
        let Some(status) = &self.status else { return false };
        let [made, succeeded] = [&status.last_schedule_time, &status.last_successful_time]
            .map(|time| time.as_ref().map(|time| time.0));
        self.time_of(&run.name) <= made
            && (run.phase != Phase::Succeeded || run.end <= succeeded)
            && status.active.iter().all(|active| active.name != run.name)
            && run
                .trigger
                .iter()
                .all(|trigger| status.triggers.iter().any(|seen| seen.has_recorded(run, trigger)))
    }
}

impl Job {
    /// For a run, the time for which it was made.
    pub fn scheduled_time(&self) -> Option<Timestamp> {
        self.spec.scheduled_by.as_ref().and(self.spec.parameters.get(TIME_PARAMETER))?.as_str()?.parse().ok()
    }
}

fn run_name(scheduled: &str, time: Timestamp) -> String {
    format!("{scheduled}-{}", time.as_second() / 60)
}
