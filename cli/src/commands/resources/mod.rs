//! `dorsal apply`, `get` and `delete`: kubectl's commands, for a running `dorsal serve`.

mod kinds;
mod listing;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use dorsal_crds::yaml;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::kinds::{Kind, Wanted};
use crate::client::TargetArgs;
use crate::manifests::Manifests;
use crate::output;
use crate::requests::{Applied, Request};

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// Manifests: files, folders, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1.., required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(clap::Args)]
struct Selection {
    /// A kind and any names, as in `job a b`, `ptable/trades` or `ptable,dview`. `all` stands for every kind
    #[arg(value_name = "KIND [NAME]", required_unless_present = "files", conflicts_with = "files")]
    words: Vec<String>,
    /// The resources in these manifests
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Do not fail if a resource does not exist
    #[arg(long)]
    ignore_not_found: bool,
}

#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    selection: Selection,
    /// How to print the resources [default: a table]
    #[arg(short, long, value_name = "FORMAT", value_enum)]
    output: Option<Form>,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    Wide,
    Name,
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    target: TargetArgs,
}

impl Selection {
    fn wanted(&self) -> Result<Vec<Wanted>> {
        if self.files.is_empty() {
            return kinds::wanted(&self.words);
        }
        let manifests = Manifests::read(&self.files)?;
        kinds::wanted(&Vec::from_iter(
            manifests.0.iter().map(|resource| format!("{}/{}", resource.kind(), resource.name())),
        ))
    }

    fn check_found(&self, missing: &[String]) -> Result<()> {
        ensure!(missing.is_empty() || self.ignore_not_found, "not found: {}", missing.join(", "));
        Ok(())
    }
}

async fn ask<T: DeserializeOwned>(target: &TargetArgs, request: Request) -> Result<T> {
    ensure!(
        target.has_url(),
        "this command is for `dorsal serve`, so set DORSAL_URL or --url; on a cluster, use kubectl"
    );
    Ok(serde_json::from_value(target.connect().await?.resources(&request).await?)?)
}

pub async fn apply(ApplyArgs { files, target }: ApplyArgs) -> Result<()> {
    let Manifests(resources) = Manifests::read(&files)?;
    let all: Vec<Applied> =
        ask(&target, Request::Apply(resources.iter().map(|resource| json!(resource)).collect())).await?;
    for (resource, Applied { change, note }) in resources.iter().zip(all) {
        let change = format!("{change:?}").to_lowercase();
        output::write(format!("{} {change}\n", kinds::title(resource.kind(), resource.name())).as_bytes())?;
        note.iter().for_each(|note| output::remark(note));
    }
    Ok(())
}

pub async fn get(GetArgs { selection, output: form, target }: GetArgs) -> Result<()> {
    let wanted = selection.wanted()?;
    let all: Vec<Value> =
        ask(&target, Request::Get(wanted.iter().map(|wanted| wanted.kind.name.clone()).collect())).await?;
    let (mut found, mut missing) = (Vec::<(&Kind, Vec<&Value>)>::new(), Vec::new());
    for Wanted { kind, name } in &wanted {
        let is_wanted = |it: &&Value| {
            it["kind"] == *kind.name && name.as_ref().is_none_or(|name| it["metadata"]["name"] == **name)
        };
        match (all.iter().filter(is_wanted).collect::<Vec<_>>(), found.last_mut()) {
            (none, _) if none.is_empty() => {
                missing.extend(name.iter().map(|name| kinds::title(&kind.name, name)))
            }
            (more, Some((last, group))) if last.name == kind.name => group.extend(more),
            (group, _) => found.push((kind, group)),
        }
    }
    let items: Vec<_> = found.iter().flat_map(|(_, group)| group).collect();
    let document = match (&wanted[..], &items[..]) {
        ([Wanted { name: Some(_), .. }], [only]) => json!(only),
        _ => json!({"apiVersion": "v1", "kind": "List", "items": items}),
    };
    match form {
        _ if items.is_empty() && !missing.is_empty() => {}
        Some(Form::Json) => output::write(format!("{document:#}\n").as_bytes())?,
        Some(Form::Yaml) => output::write(yaml::write(&document)?.as_bytes())?,
        Some(Form::Name) => items
            .iter()
            .try_for_each(|item| output::write(format!("{}\n", listing::title(item)).as_bytes()))?,
        _ if items.is_empty() => output::note("No resources found."),
        _ => {
            let has_several_kinds = wanted.iter().any(|other| other.kind.name != wanted[0].kind.name);
            let tables = found
                .iter()
                .map(|(kind, group)| listing::table(kind, group, form.is_some(), has_several_kinds));
            output::write_lines(tables.collect::<Vec<_>>().join("\n").lines())?;
        }
    }
    selection.check_found(&missing)
}

pub async fn delete(DeleteArgs { selection, target }: DeleteArgs) -> Result<()> {
    let mut missing = Vec::new();
    for Wanted { kind, name } in selection.wanted()? {
        let Some(name) = name else { bail!("name the {} to delete", kind.name) };
        let title = kinds::title(&kind.name, &name);
        match ask(&target, Request::Delete { kind: kind.name, name }).await? {
            true => output::write(format!("{title} deleted\n").as_bytes())?,
            false => missing.push(title),
        }
    }
    selection.check_found(&missing)
}
