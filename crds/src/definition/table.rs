//! What makes a PartitionTable valid.
//!
//! The rules refuse as much of what [`PartitionTable::table`](crate::PartitionTable::table) refuses
//! as CEL can afford. What is left, such as 30 February or a value in two lists, shows in status.

use serde_json::json;

use super::{MAX_POOL_NAME, Schema};

/// Holds for every zone that is known, and is an error for any other.
pub(super) const TIME_ZONE_RULE: &str = "timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";

const LEVEL: &str = "spec.partitionBy.[]";
const INTEGERS: &str = "smallint|integer|bigint";
const NUMBERS: &str = "smallint|integer|bigint|real|double|decimal.*";

/// For some column types, the form of a bound or list entry, and how to describe it.
const FORMS: [(&str, &str, &str); 7] = [
    (INTEGERS, "[+-]?[0-9]+", "whole numbers"),
    ("decimal.*", "[+-]?[0-9]*[.]?[0-9]+", "decimal numbers"),
    ("real|double", "(?i)[+-]?(inf(inity)?|([0-9]+[.]?|[.][0-9])[0-9]*(e[+-]?[0-9]+)?)", "numbers"),
    ("boolean", "(?i)true|false", "true or false"),
    ("date", "[0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9]", "dates such as 2024-03-01"),
    ("time", "[0-2][0-9]:[0-5][0-9](:[0-9.]+)?", "times such as 09:30:00"),
    (
        "timestamp|timestamptz",
        "[0-9]{4}-[01][0-9]-[0-3][0-9]([T ][0-9:.]+(Z|[+-][0-9:]+)?)?",
        "timestamps such as 2024-03-01T09:30:00",
    ),
];

pub(super) fn constrain(schema: &mut Schema<'_>) {
    name(schema);
    schema.pool_reference();
    columns(schema);
    key(schema);
    levels(schema);
    levels_fit_their_columns(schema);
    column_changes(schema);
    layout_changes(schema);
}

/// A resource that shows a table made in SQL has the pool's name after the table's.
fn name(schema: &mut Schema<'_>) {
    schema.name(r"^[a-z]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9-]+)?$", 63 + 1 + MAX_POOL_NAME);
    schema.rule_blaming(
        "",
        "metadata.name",
        "has(self.spec.createdBy) ? self.metadata.name.endsWith('.' + self.spec.pool)
                                  : self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')",
        "must have up to 63 characters and no dot, unless it is TABLE.POOL and shows a table made in SQL",
    );
}

fn columns(schema: &mut Schema<'_>) {
    schema.set(
        "spec.columns",
        json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}),
    );
    schema.rule(
        "spec.columns.[].type",
        "self.lowerAscii() in ['boolean', 'smallint', 'integer', 'bigint', 'real', 'double', 'varchar', 'bytea',
                               'date', 'time', 'timestamp', 'timestamptz']
         || self.matches('^(?i)decimal *[(] *([1-9]|[12][0-9]|3[0-8]) *, *[0-9]{1,2} *[)]$')
            && int(self.find('[0-9]+')) >= int(self.findAll('[0-9]+')[1])",
        "must be BOOLEAN, SMALLINT, INTEGER, BIGINT, REAL, DOUBLE, VARCHAR, BYTEA, DATE, TIME, TIMESTAMP, \
         TIMESTAMPTZ, or DECIMAL(p,s) with p from 1 to 38 and s from 0 to p; inside {}, quote a DECIMAL(p,s)",
    );
    schema.set("spec.droppedColumns", json!({"x-kubernetes-list-type": "set"}));
    schema.rule_blaming(
        "spec",
        "droppedColumns",
        "!has(self.droppedColumns) || self.columns.all(c, !(c.name in self.droppedColumns)
           && !(has(c.renamedFrom) && c.renamedFrom in self.droppedColumns))",
        "names a column that is still in spec.columns",
    );
    schema.rule_blaming(
        "spec",
        "partitionRows",
        "!has(self.partitionRows) || self.partitionBy.size() == 0 && !has(self.key)",
        "cannot be combined with partitionBy or key",
    );
    schema.rule_blaming(
        "spec",
        "sortBy",
        "self.sortBy.all(name, self.columns.exists(c, c.name == name))",
        "names a column that is not in spec.columns",
    );
    schema.rule(
        "spec.history",
        "self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$')",
        "must be a length of time such as 90m, 24h or 7d, or 0s for no history",
    );
    schema.rule_blaming(
        "spec",
        "retention",
        "!has(self.retention) || self.columns.exists(c, c.name == self.retention.column
           && c.type.lowerAscii() in ['date', 'timestamp', 'timestamptz'])",
        "must name a DATE, TIMESTAMP or TIMESTAMPTZ column",
    );
}

fn key(schema: &mut Schema<'_>) {
    schema.set("spec.key.columns", json!({"x-kubernetes-list-type": "set"}));
    schema.rule_blaming(
        "spec",
        "key",
        "!has(self.key) || self.key.columns.all(name, self.columns.exists(c, c.name == name))",
        "names a column that is not in spec.columns",
    );
    schema.rule_blaming(
        "spec",
        "key",
        "!has(self.key) || self.partitionBy.all(l, l.column in self.key.columns)",
        "must include every column of partitionBy, so that all rows of one key are in one partition",
    );
}

fn levels(schema: &mut Schema<'_>) {
    schema.rule(
        "spec.partitionBy",
        "self.filter(l, l.type == 'Hash').size() <= 1",
        "at most one level may be a Hash",
    );
    for (field, owner) in [("buckets", "Hash"), ("bounds", "Range"), ("lists", "List")] {
        let rule = format!("has(self.{field}) == (self.type == '{owner}')");
        schema.rule_blaming(
            LEVEL,
            field,
            &rule,
            &format!("a {owner} level needs {field}, and no other may have them"),
        );
    }
    schema.rule_blaming(
        LEVEL,
        "unit",
        "!has(self.unit) || self.type == 'Value'",
        "only a Value level has a unit",
    );
    schema.rule_blaming(LEVEL, "timeZone", "!has(self.timeZone) || has(self.unit)", "timeZone needs a unit");
    let zone = "must be an IANA time zone, such as America/New_York";
    schema.rule(
        "spec.partitionBy.[].timeZone",
        "self.matches('^[A-Z][A-Za-z0-9/_+-]*$') && self != 'Local'",
        zone,
    );
    schema.rule("spec.partitionBy.[].timeZone", TIME_ZONE_RULE, zone);
    // CEL can check that bounds never fall, and this that they never repeat.
    schema.set("spec.partitionBy.[].bounds", json!({"x-kubernetes-list-type": "set"}));
}

/// Whether the column of the level `l` has one of `types`.
fn column_is(types: &str) -> String {
    format!("self.columns.exists(c, c.name == l.column && c.type.matches('^(?i)({types})$'))")
}

fn levels_fit_their_columns(schema: &mut Schema<'_>) {
    let mut each_level = |rule: &str, message: &str| {
        schema.rule_blaming("spec", "partitionBy", &format!("self.partitionBy.all(l, {rule})"), message);
    };
    each_level("self.columns.exists(c, c.name == l.column)", "a level's column is not in spec.columns");
    each_level(
        &format!("!has(l.unit) || !{}", column_is(&format!("{NUMBERS}|boolean|varchar|bytea|time"))),
        "a unit needs a DATE, TIMESTAMP or TIMESTAMPTZ column",
    );
    each_level(
        &format!("!(has(l.timeZone) || has(l.unit) && l.unit == 'Hour') || !{}", column_is("date")),
        "a timeZone, or the unit Hour, needs a TIMESTAMP or TIMESTAMPTZ column",
    );
    for (types, form, description) in FORMS {
        let column = column_is(types);
        each_level(
            &format!("!has(l.bounds) || !{column} || l.bounds.all(v, v.matches('^({form})$'))"),
            &format!("bounds must be {description}, to match their column's type"),
        );
    }
    // Lists may be so long that CEL can afford only this short pattern for them.
    each_level(
        &format!(
            "!has(l.lists) || !{} || l.lists.all(list, list.all(v, v.matches('^[+-]?[0-9]+$')))",
            column_is(INTEGERS)
        ),
        "lists must hold whole numbers, to match their column's type",
    );
    each_level(
        &format!(
            "!has(l.lists) || !{} || l.lists.all(list, list.all(v, v.matches('^[-+.0-9]')))",
            column_is("real|double|decimal.*|date|time|timestamp|timestamptz")
        ),
        "lists must hold values of their column's type",
    );

    let ascend = "bounds must ascend";
    let number = FORMS[2].1;
    each_level(
        &format!(
            "!has(l.bounds) || !{} || l.bounds.filter(v, v.matches('^({number})$')).map(v, double(v)).isSorted()",
            column_is(NUMBERS)
        ),
        ascend,
    );
    each_level(
        &format!("!has(l.bounds) || !{} || l.bounds.isSorted()", column_is("varchar|bytea|date|time")),
        ascend,
    );
    // Timestamps sort as text only if they are written alike, and without offsets.
    each_level(
        &format!(
            "!has(l.bounds) || !{} || l.bounds.isSorted()
             || l.bounds.exists(v, v.size() != l.bounds[0].size() || v.matches(':.*[+-]'))
             || l.bounds.exists(v, v.contains('T')) && l.bounds.exists(v, v.contains(' '))",
            column_is("timestamp|timestamptz")
        ),
        ascend,
    );
}

fn column_changes(schema: &mut Schema<'_>) {
    // CEL has no variables, so a list of one item stands in for one.
    schema.rule_blaming(
        "spec",
        "columns",
        "[oldSelf.columns.filter(o, !(has(self.droppedColumns) && o.name in self.droppedColumns))].all(kept,
           self.columns.size() >= kept.size() && self.columns.all(i, c, i >= kept.size() ? c.nullable :
             (c.nullable || !kept[i].nullable) && (c.name == kept[i].name
               || has(c.renamedFrom) && c.renamedFrom == kept[i].name && c.type == kept[i].type)))",
        "each column must keep its place and go on allowing NULL, and new ones go at the end and must be nullable; to drop a \
         column, also name it in droppedColumns; to rename one, set renamedFrom and leave its type as it is",
    );
    let [scale, old_scale] = ["self", "oldSelf"].map(|it| format!("int({it}.findAll('[0-9]+')[1])"));
    let [whole, old_whole] = [("self", &scale), ("oldSelf", &old_scale)]
        .map(|(it, scale)| format!("int({it}.find('[0-9]+')) - {scale}"));
    schema.rule(
        "spec.columns.[].type",
        &format!(
            "self.lowerAscii() == oldSelf.lowerAscii()
             || (oldSelf + ' ' + self).matches('^(?i)(smallint (integer|bigint|real|double)|integer (bigint|double)|real double)$')
             || self.contains(',') && (oldSelf.contains(',') ? {scale} >= {old_scale} && {whole} >= {old_whole}
                  : oldSelf.matches('^(?i)({INTEGERS})$') && {whole} >= {{'smallint': 5, 'integer': 10, 'bigint': 19}}[oldSelf.lowerAscii()])"
        ),
        "can change only to a type that holds all its values exactly",
    );
}

/// Whether the column that was called `old` is now called `new`.
fn is_same_column(new: &str, old: &str) -> String {
    format!(
        "({new} == {old} || self.columns.exists(c, c.name == {new} && has(c.renamedFrom) && c.renamedFrom == {old}))"
    )
}

fn layout_changes(schema: &mut Schema<'_>) {
    let same_order = is_same_column("name", "oldSelf.sortBy[i]");
    schema.rule_blaming(
        "spec",
        "sortBy",
        &format!("self.sortBy.size() == oldSelf.sortBy.size() && self.sortBy.all(i, name, {same_order})"),
        "cannot change",
    );
    schema.rule_blaming(
        "spec",
        "partitionRows",
        "(has(self.partitionRows) ? self.partitionRows : 0) == (has(oldSelf.partitionRows) ? oldSelf.partitionRows : 0)",
        "cannot change",
    );
    let types = |spec, name| format!("{spec}.columns.map(c, c.name == {name}, c.type.lowerAscii())");
    schema.rule_blaming(
        "spec",
        "partitionBy",
        &format!(
            "self.partitionBy.all(i, l, i >= oldSelf.partitionBy.size() || {} && ({} || {} == {}))",
            is_same_column("l.column", "oldSelf.partitionBy[i].column"),
            column_is(INTEGERS),
            types("self", "l.column"),
            types("oldSelf", "oldSelf.partitionBy[i].column"),
        ),
        "a level must keep its column, whose type can change only to a wider integer",
    );
    let kept = |field| {
        format!(
            "has(l.{field}) == has(oldSelf[i].{field}) && (!has(l.{field}) || l.{field} == oldSelf[i].{field})"
        )
    };
    let appended = |field| {
        format!(
            "(!has(oldSelf[i].{field}) || has(l.{field}) && l.{field}.size() >= oldSelf[i].{field}.size()
              && oldSelf[i].{field}.all(j, old, [old] == [l.{field}[j]]))"
        )
    };
    let same = [
        ["type", "unit", "timeZone", "buckets"].map(kept).join(" && "),
        appended("bounds"),
        appended("lists"),
    ];
    schema.rule(
        "spec.partitionBy",
        &format!("self.size() == oldSelf.size() && self.all(i, l, {})", same.join(" && ")),
        "the only change allowed is to append bounds or lists",
    );
}
