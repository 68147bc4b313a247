//! Lists resources with the columns that `kubectl get` shows.

use comfy_table::{Table, presets};
use jiff::Timestamp;
use jsonpath_rust::JsonPath;
use serde_json::Value;

use super::kinds::{self, Kind};

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', " "))
}

pub fn title(resource: &Value) -> String {
    kinds::title(&text(&resource["kind"]), &text(&resource["metadata"]["name"]))
}

pub fn table(kind: &Kind, resources: &[&Value], is_wide: bool, shows_kind: bool) -> String {
    let columns: Vec<_> = kind
        .columns
        .iter()
        .filter(|column| is_wide || column["priority"].as_u64().unwrap_or(0) == 0)
        .collect();
    let mut table = Table::new();
    let headings = columns.iter().map(|column| text(&column["name"]).to_uppercase());
    table.load_style(presets::NOTHING).set_header(["NAME".into()].into_iter().chain(headings));
    for resource in resources {
        let name = if shows_kind { title(resource) } else { text(&resource["metadata"]["name"]) };
        table.add_row([name].into_iter().chain(columns.iter().map(|column| cell(resource, column))));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt() + "\n"
}

fn cell(resource: &Value, column: &Value) -> String {
    let found = resource.query(&format!("${}", text(&column["jsonPath"]))).unwrap_or_default();
    let value = found.first().map(|value| text(value)).unwrap_or_default();
    match value.parse::<Timestamp>() {
        Ok(time) if column["type"] == "date" => age(Timestamp::now().duration_since(time).as_secs().max(0)),
        _ => value,
    }
}

fn age(seconds: i64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}
