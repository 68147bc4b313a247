//! What makes a ScheduledJob valid. Status tells of a schedule that only looks right.

use serde_json::{Value, json};

use super::table::TIME_ZONE_RULE;
use super::{LABEL_PATTERN, MAX_POOL_NAME, Schema, job};
use crate::schedule::NOT_IN_TEMPLATE;

/// Leaves room in a Job's name for the scheduled minute.
const MAX_NAME: usize = 52;
const TEMPLATE: &str = "spec.jobTemplate.spec";

pub(crate) const RESERVED_NAME: &str = "scheduled_time and scheduled_date are set for each run";
pub(super) const NO_RESERVED_NAMES: &str = "!dyn(self).parameters[?'scheduled_time'].hasValue() && !dyn(self).parameters[?'scheduled_date'].hasValue()";

pub(super) fn constrain(schema: &mut Schema<'_>) {
    schema.name(job::NAME_PATTERN, MAX_NAME);
    constrain_schedule(schema);

    schema.rule_blaming(
        "",
        "spec.jobTemplate.spec.after",
        "!(self.metadata.name in self.spec.jobTemplate.spec.after)",
        "a ScheduledJob cannot be after itself",
    );

    if let Value::Object(fields) = &mut schema.at(TEMPLATE)["properties"] {
        fields.retain(|name, _| !NOT_IN_TEMPLATE.contains(&name.as_str()));
    }
    let mut template = Schema(schema.at(TEMPLATE));
    job::constrain_spec(&mut template, &["sql", "load", "mapReduce", "export"]);
    template.set("pool", json!({"pattern": LABEL_PATTERN, "maxLength": MAX_POOL_NAME}));
    template.set("parameters", json!({"maxProperties": 254}));
    template.rule_blaming("", "parameters", NO_RESERVED_NAMES, RESERVED_NAME);
}

/// What holds for a Backup's schedule too.
pub(super) fn constrain_schedule(schema: &mut Schema<'_>) {
    schema.rule(
        "spec.schedule",
        r"self.matches('^\\s*(@[a-z]+|[^\\s=]+(\\s+\\S+){4})\\s*$')",
        "needs five fields, as in 30 2 * * 1-5, or a name such as @daily; a zone goes in timeZone",
    );
    schema.rule("spec.timeZone", TIME_ZONE_RULE, "must be an IANA zone, such as America/New_York");
}
