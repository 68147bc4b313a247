//! What makes a WorkerPool valid.

use serde_json::json;

use super::{LABEL_PATTERN, MAX_POOL_NAME, Schema};

const QUANTITY_PATTERN: &str = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
/// A DNS name, perhaps with a wildcard, or an IP address. It has no scheme and no port.
const HOST_PATTERN: &str =
    r"^((\*\.)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$";

pub(super) fn constrain(schema: &mut Schema<'_>) {
    schema.name(LABEL_PATTERN, MAX_POOL_NAME);
    // Every field has a default, so a pool needs no spec.
    schema.set("", json!({"required": []}));
    schema.set("spec", json!({"default": {}}));

    let claim = "has(self.s3), has(self.persistentVolumeClaim)";
    for (places, kinds, names) in [
        ("spec.sources", format!("{claim}, has(self.configMap)"), "s3, persistentVolumeClaim and configMap"),
        ("spec.destinations", claim.into(), "s3 and persistentVolumeClaim"),
    ] {
        schema.set(places, json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}));
        schema.set(&format!("{places}.[].name"), json!({"pattern": LABEL_PATTERN, "maxLength": 48}));
        schema.rule(
            &format!("{places}.[]"),
            &format!("[{kinds}].exists_one(set, set)"),
            &format!("needs exactly one of {names}"),
        );
        schema.rule(
            &format!("{places}.[].s3"),
            "!(has(self.secretName) && has(self.workloadIdentity))",
            "takes secretName or workloadIdentity, and not both",
        );
    }

    schema.path_within("spec.restore.path", "source");
    schema.rule("spec.users.[]", "has(self.user) != has(self.group)", "needs exactly one of user and group");
    schema.rule(
        "spec.users.[]",
        "has(self.maxPriority) || has(self.maxParallelism) || has(self.maxRunningQueries) || has(self.maxMemory) \
         || has(self.queryTimeoutSeconds)",
        "needs maxPriority, maxParallelism, maxRunningQueries, maxMemory or queryTimeoutSeconds",
    );
    schema.set("spec.certificateHosts.[]", json!({"pattern": HOST_PATTERN, "maxLength": 253}));

    let quantity = json!({
        "x-kubernetes-int-or-string": true,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "pattern": QUANTITY_PATTERN,
        "maxLength": 32,
        "minimum": 0,
    });
    for resources in ["spec.resources", "spec.python.resources"] {
        for amounts in ["requests", "limits"].map(|kind| format!("{resources}.{kind}")) {
            schema.set(&amounts, json!({"additionalProperties": quantity}));
            schema.rule(
                &amounts,
                "!('memory' in self) || quantity(string(self['memory'])).isGreaterThan(quantity('1Mi'))",
                "memory is too small; write its unit as in 512Mi or 2Gi, since m means a thousandth of a byte",
            );
        }
    }
    for size in ["spec.users.[].maxMemory", "spec.scheduler.maxSpill"] {
        schema.set(size, quantity.clone());
        schema.rule(
            size,
            "!quantity(string(self)).isLessThan(quantity('16Mi'))",
            "must be 16Mi or more; give a unit, as in 512Mi",
        );
    }
    schema.set("spec.storage.size", quantity);
    schema.rule(
        "spec.storage.size",
        "quantity(string(self)).isGreaterThan(quantity('1Mi'))",
        "is too small; give a unit, as in 10Gi",
    );
}
