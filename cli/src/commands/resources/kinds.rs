//! Reads the kinds and names on a command line, by the names that the CustomResourceDefinitions give.

use anyhow::{Context, Result, ensure};
use dorsal_crds::{GROUP, definition};
use serde_json::Value;

#[derive(Clone)]
pub struct Kind {
    pub name: String,
    aliases: Vec<String>,
    /// The definition's printer columns.
    pub columns: Vec<Value>,
}

/// With no name, it stands for all the resources of the kind.
pub struct Wanted {
    pub kind: Kind,
    pub name: Option<String>,
}

/// How kubectl names a resource.
pub fn title(kind: &str, name: &str) -> String {
    format!("{}.{GROUP}/{name}", kind.to_lowercase())
}

fn all() -> Vec<Kind> {
    let kinds = definition::manifests().map(|definition| {
        let (names, text) =
            (&definition["spec"]["names"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let columns = definition["spec"]["versions"][0]["additionalPrinterColumns"].as_array().cloned();
        Kind {
            name: text(&names["kind"]),
            aliases: [&names["singular"], &names["plural"], &names["shortNames"][0]].map(text).into(),
            columns: columns.unwrap_or_default(),
        }
    });
    kinds.into()
}

pub fn wanted(words: &[String]) -> Result<Vec<Wanted>> {
    let kinds = all();
    let find = |word: &str| {
        let alias = word.strip_suffix(&format!(".{GROUP}")).unwrap_or(word).to_lowercase();
        let known = || kinds.iter().map(|kind| &*kind.name).collect::<Vec<_>>().join(", ");
        let kind = kinds.iter().find(|kind| kind.aliases.contains(&alias)).cloned();
        kind.with_context(|| format!("{word} is no kind of resource; the kinds are {}", known()))
    };
    let Some((first, names)) = words.split_first().filter(|(first, _)| !first.contains('/')) else {
        let each = words.iter().map(|word| {
            let (kind, name) =
                word.split_once('/').with_context(|| format!("write {word} as KIND/NAME, like the first"))?;
            Ok(Wanted { kind: find(kind)?, name: Some(name.into()) })
        });
        return each.collect();
    };
    let chosen = match first.as_str() {
        "all" | "dorsal" => kinds.clone(),
        listed => listed.split(',').map(find).collect::<Result<_>>()?,
    };
    ensure!(names.is_empty() || chosen.len() == 1, "names go with one kind; write each as KIND/NAME");
    let names = if names.is_empty() { vec![None] } else { names.iter().cloned().map(Some).collect() };
    Ok(chosen
        .iter()
        .flat_map(|kind| names.iter().map(|name| Wanted { kind: kind.clone(), name: name.clone() }))
        .collect())
}
