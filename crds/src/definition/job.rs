//! What makes a Job valid.

use serde_json::json;

use super::Schema;

const NAME_PATTERN: &str = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$";
const MAX_NAME: usize = 63;

pub(crate) const BOOLEAN_NAME: &str =
    "YAML reads a plain name such as n, y, on or off as true or false; quote it";
pub(super) const NO_BOOLEAN_NAMES: &str =
    "!dyn(self).parameters[?'true'].hasValue() && !dyn(self).parameters[?'false'].hasValue()";

pub(super) fn constrain(schema: &mut Schema<'_>) {
    schema.name(NAME_PATTERN, MAX_NAME);
    schema.pool_reference();

    schema.set("spec.after.[]", json!({"pattern": NAME_PATTERN, "maxLength": MAX_NAME}));
    schema.rule_blaming(
        "",
        "spec.after",
        "!(self.metadata.name in self.spec.after)",
        "a Job cannot be after itself",
    );
    schema.rule("spec.sql", "self.trim() != ''", "the script is empty");
    schema.rule_blaming(
        "spec",
        "sql",
        "has(self.sql) != has(self.load)",
        "a Job needs exactly one of sql and load",
    );
    schema.rule(
        "spec.load.paths.[]",
        "!self.matches('^/|(^|/)[.][.](/|$)')",
        "must be within the source, with no / at its start and no ..",
    );

    // A structural schema has no union of types, but no list or map can meet these limits.
    let scalar = json!({
        "x-kubernetes-preserve-unknown-fields": true,
        "minItems": 1, "maxItems": 0, "minProperties": 1, "maxProperties": 0,
    });
    schema.set("spec.parameters", json!({"additionalProperties": scalar, "maxProperties": 256}));

    schema.rule_blaming("spec", "parameters", NO_BOOLEAN_NAMES, BOOLEAN_NAME);

    let fixed = "cannot change; delete the Job and apply it again, or give it a new name";
    for path in ["spec.after", "spec.backoffLimit", "spec.sql"] {
        schema.rule(path, "self == oldSelf", fixed);
    }
    schema.rule("spec.load", "[self] == [oldSelf]", fixed);
    schema.rule_blaming("spec", "load", "has(self.load) == has(oldSelf.load)", fixed);
    // A rule on the field itself would not run when the field is added or removed.
    schema.rule_blaming(
        "spec",
        "activeDeadlineSeconds",
        "has(self.activeDeadlineSeconds) == has(oldSelf.activeDeadlineSeconds)
         && (!has(self.activeDeadlineSeconds) || self.activeDeadlineSeconds == oldSelf.activeDeadlineSeconds)",
        fixed,
    );
    // CEL reaches untyped values only through dyn, and can bound the cost of comparing them only in a list.
    schema.rule_blaming("spec", "parameters", "[dyn(self).parameters] == [dyn(oldSelf).parameters]", fixed);
    schema.rule("spec.cancel", "self || !oldSelf", "a cancelled Job cannot be resumed");
}
