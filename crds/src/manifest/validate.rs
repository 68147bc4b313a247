//! The API server's steps for a new resource, in its order: prune, default, check the schema, run CEL.

use std::collections::HashSet;

use jsonschema::error::ValidationErrorKind::{Required, Type};
use jsonschema::paths::LocationSegment;
use kube::core::cel::{Validator, apply_defaults};
use serde_json::{Value, json};

use super::Fault;
use crate::definition::{self, SCHEMA, SERVER_ONLY_RULES};

const API_VERSION: &str = "dorsal.dev/v1alpha1";

/// The schema of each kind.
pub(super) struct Kinds(Vec<(Value, Value)>);

impl Kinds {
    pub(super) fn new() -> Self {
        let kinds = definition::manifests().map(|mut definition| {
            let mut schema = definition.pointer_mut(SCHEMA).map(Value::take).unwrap_or_default();
            add_built_in_fields(&mut schema);
            (definition["spec"]["names"]["kind"].take(), schema)
        });
        Self(kinds.into())
    }

    /// The document as the API server would store it.
    pub(super) fn admit(&self, mut document: Value) -> Result<Value, Vec<Fault>> {
        if document["apiVersion"] != API_VERSION {
            return Err(vec![Fault::new("apiVersion", format!("must be {API_VERSION}"))]);
        }
        let Some((_, schema)) = self.0.iter().find(|(kind, _)| *kind == document["kind"]) else {
            return Err(vec![Fault::new(
                "kind",
                "must be PartitionTable, View, Job, ScheduledJob, Backup or WorkerPool",
            )]);
        };
        let mut faults = Vec::new();
        prune(schema, &mut document, "", &mut faults);
        if let Some(fields) = document.as_object_mut() {
            fields.remove("status");
        }
        let document = apply_defaults(schema, &document);
        faults.extend(schema_faults(schema, &document));
        // Rules assume that every value has its type.
        if faults.is_empty() {
            faults.extend(rule_faults(schema, &document, None));
        }
        if faults.is_empty() { Ok(document) } else { Err(faults) }
    }

    /// What the API server would hold against editing `old` into `new`. Each is valid by itself.
    pub(super) fn edit_faults(&self, old: &Value, new: &Value) -> Vec<Fault> {
        let schemas = self.0.iter().filter(|(kind, _)| *kind == new["kind"]).map(|(_, schema)| schema);
        let faults =
            |schema| rule_faults(schema, &apply_defaults(schema, new), Some(&apply_defaults(schema, old)));
        schemas.flat_map(faults).collect()
    }
}

/// Spells out what the API server knows of every resource, and a definition therefore leaves out.
fn add_built_in_fields(schema: &mut Value) {
    let text = json!({"type": "string"});
    let word = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?";
    let keys = json!({"pattern": format!("^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?{word}$")});
    let label = json!({"type": "string", "pattern": format!("^({word})?$")});
    let properties = &mut schema["properties"];
    properties["apiVersion"] = text.clone();
    properties["kind"] = text.clone();
    properties["metadata"]["required"] = json!(["name"]);
    let metadata = &mut properties["metadata"]["properties"];
    metadata["namespace"] = json!({"type": "string", "pattern": "^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?$"});
    metadata["labels"] = json!({"type": "object", "propertyNames": keys, "additionalProperties": label});
    metadata["annotations"] = json!({"type": "object", "propertyNames": keys, "additionalProperties": text});
    for field in [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generateName",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ] {
        metadata[field] = json!({});
    }
    if let Some(status) = properties["status"].as_object_mut() {
        status.remove("default");
    }
    if let Value::Array(required) = &mut schema["required"] {
        required.push("metadata".into());
    }
}

fn child(path: &str, field: &str) -> String {
    if path.is_empty() { field.into() } else { format!("{path}.{field}") }
}

/// Drops null fields, and finds what JSON Schema does not: unknown fields and repeated list keys.
fn prune(schema: &Value, value: &mut Value, path: &str, faults: &mut Vec<Fault>) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                let path = child(path, name);
                match (schema["properties"].get(name), schema["properties"].as_object()) {
                    (Some(inner), _) => prune(inner, field, &path, faults),
                    (None, Some(known)) => {
                        let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                        faults.push(Fault::new(path, format!("unknown field; the fields here are {known}")));
                    }
                    (None, None) => {}
                }
            }
        }
        Value::Array(items) => {
            let mut seen = HashSet::new();
            for (at, item) in items.iter_mut().enumerate() {
                let path = format!("{path}[{at}]");
                prune(&schema["items"], item, &path, faults);
                let key = match schema["x-kubernetes-list-type"].as_str() {
                    Some("set") => Some(&*item),
                    Some("map") => {
                        schema["x-kubernetes-list-map-keys"][0].as_str().and_then(|key| item.get(key))
                    }
                    _ => None,
                };
                if let Some(key) = key.filter(|key| !seen.insert(key.to_string())) {
                    faults.push(Fault::new(path, format!("{key} is used twice")));
                }
            }
        }
        _ => {}
    }
}

fn schema_faults(schema: &Value, document: &Value) -> Vec<Fault> {
    let validator = jsonschema::draft7::new(schema).expect("the generated schema is valid");
    let faults = validator.iter_errors(document).map(|error| {
        let path = error.instance_path().iter().fold(String::new(), |path, step| match step {
            LocationSegment::Property(field) => child(&path, &field),
            LocationSegment::Index(at) => format!("{path}[{at}]"),
        });
        match (error.kind(), error.instance().as_ref()) {
            (Required { property }, _) => {
                Fault::new(child(&path, property.as_str().unwrap_or_default()), "is required")
            }
            _ if path.contains("spec.parameters.") => Fault::new(path, "must be a string, number or boolean"),
            (Type { .. }, Value::Bool(_) | Value::Number(_)) if error.to_string().ends_with("\"string\"") => {
                Fault::new(
                    path,
                    format!("must be a string, but YAML reads it as {}; quote it", error.instance()),
                )
            }
            // These would be quoted whole, however long.
            (_, Value::Array(_) | Value::Object(_)) => Fault::new(path, error.masked()),
            (_, Value::String(text)) if text.len() > 256 => Fault::new(path, error.masked()),
            _ => Fault::new(path, &error),
        }
    });
    faults.collect()
}

fn rule_faults(schema: &Value, document: &Value, old: Option<&Value>) -> Vec<Fault> {
    let errors = Validator::new().validate(schema, document, old).err().into_iter().flatten();
    let errors = errors.filter(|error| !SERVER_ONLY_RULES.contains(&error.rule.as_str()));
    errors.map(|error| Fault::new(error.field_path.trim_start_matches('.'), error.message)).collect()
}
