//! The CustomResourceDefinitions: the schemas derived from the types, with their validation added.
//!
//! They are the one statement of what is valid. The API server enforces them in a cluster, and
//! [`manifest`](crate::manifest) enforces them without one.

mod job;
mod scheduled_job;
mod table;
mod worker_pool;

use kube::CustomResourceExt;
use serde_json::{Value, json};

pub(crate) use self::job::BOOLEAN_NAME;
pub(crate) use self::scheduled_job::RESERVED_NAME;
use crate::{Backup, Job, PartitionTable, ScheduledJob, Session, View, WorkerPool};

/// Where a definition keeps its schema, as a JSON pointer.
pub(crate) const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Rules that only the API server's CEL can run. Without a cluster, code checks the same.
pub(crate) const SERVER_ONLY_RULES: [&str; 4] =
    [table::TIME_ZONE_RULE, job::NO_BOOLEAN_NAMES, job::SAME_PARAMETERS, scheduled_job::NO_RESERVED_NAMES];

/// A name that can begin the name of a Service.
const LABEL_PATTERN: &str = "^[a-z]([a-z0-9-]*[a-z0-9])?$";

/// Leaves room for suffixes such as `-worker-119` within a host name's 63 characters.
const MAX_POOL_NAME: usize = 48;

pub fn all() -> Vec<Value> {
    manifests().into_iter().chain([define::<Session>(constrain_session)]).collect()
}

fn constrain_session(schema: &mut Schema<'_>) {
    schema.rule("spec", "self == oldSelf", "cannot change");
}

fn constrain_view(schema: &mut Schema<'_>) {
    schema.name(LABEL_PATTERN, 63);
    schema.pool_reference();
    schema.rule("spec.sql", "self.trim() != ''", "the query is empty");
}

fn constrain_backup(schema: &mut Schema<'_>) {
    // That leaves room in a Job's name for the scheduled minute and the generation.
    schema.name(job::NAME_PATTERN, 44);
    schema.pool_reference();
    schema.path_within("spec.path", "destination");
    scheduled_job::constrain_schedule(schema);
    schema.rule_blaming("spec", "timeZone", "has(self.schedule) || !has(self.timeZone)", "needs schedule");
}

/// The kinds that users write.
pub fn manifests() -> [Value; 6] {
    [
        define::<PartitionTable>(table::constrain),
        define::<View>(constrain_view),
        define::<Job>(job::constrain),
        define::<ScheduledJob>(scheduled_job::constrain),
        define::<Backup>(constrain_backup),
        define::<WorkerPool>(worker_pool::constrain),
    ]
}

fn define<K: CustomResourceExt>(constrain: fn(&mut Schema<'_>)) -> Value {
    let mut definition = json!(K::crd());
    let root = definition.pointer_mut(SCHEMA).expect("the schema is derived");
    tidy(root);
    let mut schema = Schema(root);
    if schema.at("")["properties"].get("status").is_some() {
        // kstatus takes a resource with no status as done.
        schema.set("status", json!({"default": {"observedGeneration": -1}}));
        schema.set(
            "status.conditions",
            json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
        );
    }
    constrain(&mut schema);
    definition
}

/// Removes what schemars derives but Kubernetes does not expect.
fn tidy(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // Without this, the API server drops a null as if the field were absent.
    keywords.remove("nullable");
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(format)) = keywords.get_mut("format")
        && format.starts_with("uint")
    {
        *format = "int64".into();
    }
    if let Some(Value::String(text)) = keywords.get_mut("description") {
        *text =
            text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            ("minimum" | "maximum", bound) => *bound = json!(bound.as_f64().map(|bound| bound as i64)),
            _ => {}
        }
    }
}

/// A resource's schema, addressed by paths such as `spec.columns.[].name`.
struct Schema<'a>(&'a mut Value);

impl Schema<'_> {
    fn at(&mut self, path: &str) -> &mut Value {
        path.split('.').filter(|step| !step.is_empty()).fold(self.0, |schema, step| {
            let pointer = if step == "[]" { "/items".into() } else { format!("/properties/{step}") };
            schema.pointer_mut(&pointer).unwrap_or_else(|| panic!("the schema has no {path}"))
        })
    }

    fn set(&mut self, path: &str, keywords: Value) {
        let schema = self.at(path);
        for (keyword, value) in keywords.as_object().into_iter().flatten() {
            schema[keyword] = value.clone();
        }
    }

    fn name(&mut self, pattern: &str, max_length: usize) {
        let name = json!({"type": "string", "pattern": pattern, "maxLength": max_length});
        self.at("")["properties"]["metadata"] = json!({"type": "object", "properties": {"name": name}});
    }

    fn pool_reference(&mut self) {
        self.set("spec.pool", json!({"pattern": LABEL_PATTERN, "maxLength": MAX_POOL_NAME}));
        self.rule("spec.pool", "self == oldSelf", "cannot change");
    }

    fn path_within(&mut self, path: &str, place: &str) {
        let message = format!("must be within the {place}, with no / at its start and no ..");
        self.rule(path, "!self.matches('^/|(^|/)[.][.](/|$)')", &message);
    }

    /// Adds a CEL rule about the value at `path`.
    fn rule(&mut self, path: &str, rule: &str, message: &str) {
        self.rule_blaming(path, "", rule, message);
    }

    /// Adds a CEL rule that sees the value at `path`, and blames its `field`.
    fn rule_blaming(&mut self, path: &str, field: &str, rule: &str, message: &str) {
        let rule = rule.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut entry = json!({"rule": rule, "message": message});
        if !field.is_empty() {
            entry["fieldPath"] = json!(format!(".{field}"));
        }
        match &mut self.at(path)["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(entry),
            none => *none = json!([entry]),
        }
    }
}
