//! Keeps `docs/functions.md` equal to the functions that the engine has.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::execution::SessionState;
use datafusion::logical_expr::Documentation;
use dorsal_exec::functions::{decimal_mean, planner_scalars};

use crate::syntax::shorthands::{OTHER_NAMES, SHORTHANDS};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
const INTRODUCTION: &str = "# SQL functions

To check that a function exists, search this page. For example, `date_trunc` is listed under time and date:

```sql
SELECT date_trunc('hour', TIMESTAMP '2024-03-01 10:42:00')
```

Most functions come from [DataFusion](https://datafusion.apache.org/user-guide/sql/), whose manual gives their arguments.
[SQL](sql.md) and [Research SQL](research.md) describe those that Dorsal adds or changes. Names in brackets are other names for the same function.

This page is generated. To write it again, run `WRITE_DOCS=1 cargo test --workspace function_list`.
";

fn page(state: &SessionState) -> String {
    let mut sections = BTreeMap::<String, BTreeSet<String>>::new();
    let mut add = |section: String, name: &str, aliases: &[String]| {
        let is_own = |meant: &str| meant == name || aliases.iter().any(|alias| alias == meant);
        let more = OTHER_NAMES.iter().filter(|(_, meant)| is_own(meant)).map(|(other, _)| *other);
        let aliases: Vec<_> =
            aliases.iter().map(String::as_str).chain(more).map(|alias| format!("`{alias}`")).collect();
        let others = if aliases.is_empty() { String::new() } else { format!(" ({})", aliases.join(", ")) };
        sections.entry(section).or_default().insert(format!("`{name}`{others}"));
    };
    let hidden: Vec<_> = planner_scalars().collect();
    for function in state.scalar_functions().values().filter(|function| !hidden.contains(function)) {
        add(scalar_section(function.documentation()), function.name(), function.aliases());
    }
    for function in state.higher_order_functions().values() {
        add("Functions that take a lambda".into(), function.name(), function.aliases());
    }
    for function in state.aggregate_functions().values().filter(|function| **function != decimal_mean()) {
        add("Aggregates".into(), function.name(), function.aliases());
    }
    for function in state.window_functions().values() {
        add("Window functions".into(), function.name(), function.aliases());
    }
    for name in state.table_functions().keys() {
        add("Table functions".into(), name, &[]);
    }
    let page = sections.into_iter().fold(INTRODUCTION.into(), |page: String, (title, names)| {
        let lines: Vec<_> = Vec::from_iter(names).chunks(5).map(|names| names.join(", ")).collect();
        format!("{page}\n## {title}\n\n{}\n", lines.join(",\n"))
    });
    SHORTHANDS.iter().fold(
        format!("{page}\n## Shorthands\n\n| Call | Stands for |\n|---|---|\n"),
        |page, (name, parameters, body)| {
            format!("{page}| `{name}({})` | `{}` |\n", parameters.join(", "), body.replace('|', "\\|"))
        },
    )
}

fn scalar_section(documentation: Option<&Documentation>) -> String {
    let label = documentation.map_or("Other", |documentation| documentation.doc_section.label);
    format!("Scalars: {}", label.trim_end_matches(" Functions").to_lowercase())
}

#[test]
fn the_page_lists_every_function() {
    let expected = page(&crate::Engine::new().unwrap().state);
    if std::env::var_os("WRITE_DOCS").is_some() {
        std::fs::write(PAGE, &expected).unwrap();
    }
    assert_eq!(
        std::fs::read_to_string(PAGE).unwrap(),
        expected,
        "the page's introduction says how to write it again"
    );
}
