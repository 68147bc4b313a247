//! What makes a Job valid.

use serde_json::json;

use super::Schema;

pub(super) const NAME_PATTERN: &str = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$";
const MAX_NAME: usize = 63;

pub(crate) const BOOLEAN_NAME: &str =
    "YAML reads a plain name such as n, y, on or off as true or false; quote it";
pub(super) const NO_BOOLEAN_NAMES: &str =
    "!dyn(self).parameters[?'true'].hasValue() && !dyn(self).parameters[?'false'].hasValue()";
/// CEL reaches untyped values only through dyn, and can bound the cost of comparing them only in a list.
pub(super) const SAME_PARAMETERS: &str = "[dyn(self).parameters] == [dyn(oldSelf).parameters]";

pub(super) fn constrain(schema: &mut Schema<'_>) {
    schema.name(NAME_PATTERN, MAX_NAME);
    schema.pool_reference();
    constrain_spec(
        &mut Schema(schema.at("spec")),
        &["sql", "load", "mapReduce", "export", "backup", "restore", "stream"],
    );
    schema.path_within("spec.backup.path", "destination");
    schema.path_within("spec.restore.path", "source");
    schema.rule_blaming(
        "",
        "spec.after",
        "!(self.metadata.name in self.spec.after)",
        "a Job cannot be after itself",
    );
    schema.rule_blaming(
        "spec",
        "priority",
        "!has(self.scheduledBy) || self.priority == 4",
        "the runs of a ScheduledJob always have priority 4",
    );
    schema.rule_blaming(
        "spec",
        "previewRows",
        "!has(self.stream) || !has(self.previewRows)",
        "a stream has no result to show",
    );
    schema.rule("spec.stream.sql", "self.trim() != ''", "the query is empty");
    for length in ["spec.stream.window.size", "spec.stream.window.slide"] {
        schema.rule(length, "self.matches('[1-9]')", "must be longer than nothing");
    }
    schema.rule_blaming(
        "spec",
        "suspend",
        "has(self.stream) || !has(self.suspend) || !self.suspend",
        "only a stream can be suspended",
    );
    schema.rule_blaming(
        "spec.stream",
        "emit",
        "has(self.window) || !has(self.emit)",
        "it applies only to a stream with a window",
    );
    schema.rule_blaming(
        "spec.stream",
        "mode",
        "!has(self.mode) || self.mode != 'Append' || !(has(self.emit) || has(self.window) && has(self.window.idle))",
        "Append writes each window once, when it closes, so it takes neither emit nor window.idle",
    );
    schema.rule_blaming(
        "spec.stream",
        "into",
        "self.into != self.table",
        "a stream cannot write to the table that it follows, which would be a cycle",
    );

    let fixed = "cannot change; delete the Job and apply it again, or give it a new name";
    for path in ["spec.after", "spec.backoffLimit", "spec.sql"] {
        schema.rule(path, "self == oldSelf", fixed);
    }
    // A rule on the field itself does not run when the field is added or removed.
    for field in
        ["load", "mapReduce", "export", "backup", "restore", "stream.table", "stream.into", "stream.start"]
    {
        schema.rule(&format!("spec.{field}"), "[self] == [oldSelf]", fixed);
    }
    for field in ["load", "mapReduce", "export", "backup", "restore", "stream"] {
        schema.rule_blaming("spec", field, &format!("has(self.{field}) == has(oldSelf.{field})"), fixed);
    }
    for field in ["activeDeadlineSeconds", "asOf", "previewRows", "scheduledBy"] {
        let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
        let rule = format!("has({new}) == has({old}) && (!has({new}) || {new} == {old})");
        schema.rule_blaming("spec", field, &rule, fixed);
    }
    schema.rule_blaming("spec", "parameters", SAME_PARAMETERS, fixed);
    schema.rule("spec.cancel", "self || !oldSelf", "a cancelled Job cannot be resumed");
}

/// What holds for a ScheduledJob's template too. `kinds` are the fields of which it needs one.
pub(super) fn constrain_spec(spec: &mut Schema<'_>, kinds: &[&str]) {
    spec.set("after.[]", json!({"pattern": NAME_PATTERN, "maxLength": MAX_NAME}));
    let present: Vec<_> = kinds.iter().map(|kind| format!("has(self.{kind})")).collect();
    spec.rule_blaming(
        "",
        "sql",
        &format!("[{}].exists_one(set, set)", present.join(", ")),
        &format!("a Job needs exactly one of {}", kinds.join(", ")),
    );
    for path in ["sql", "mapReduce.source", "mapReduce.python", "export.sql"] {
        spec.rule(path, "self.trim() != ''", "the script is empty");
    }
    spec.path_within("load.paths.[]", "source");
    spec.path_within("export.path", "destination");
    spec.rule_blaming(
        "",
        "load.waitForFiles",
        "!has(self.load) || !has(self.load.waitForFiles) || !self.load.waitForFiles || has(self.activeDeadlineSeconds)",
        "needs activeDeadlineSeconds, or a file that never comes would be awaited for ever",
    );
    spec.rule_blaming(
        "",
        "asOf",
        "!has(self.asOf) || has(self.sql) || has(self.mapReduce) || has(self.export)",
        "it applies only to sql, mapReduce and export",
    );
    spec.rule_blaming("mapReduce", "replace", "has(self.into) || !has(self.replace)", "needs into");

    // A structural schema has no union of types, but no list or map can meet these limits.
    let scalar = json!({
        "x-kubernetes-preserve-unknown-fields": true,
        "minItems": 1, "maxItems": 0, "minProperties": 1, "maxProperties": 0,
    });
    spec.set("parameters", json!({"additionalProperties": scalar, "maxProperties": 256}));
    spec.rule_blaming("", "parameters", NO_BOOLEAN_NAMES, BOOLEAN_NAME);
}
