//! Writes TPC-H's tables as CSV, its queries with the validation parameters, and its published answers.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use tpchgen::q_and_a::QueryAndAnswer;
use tpchgen::{csv, generators};

/// For each query, the parameters that the specification validates with, and the rows that it asks for.
const VALIDATION: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.0001", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

/// Writes TPC-H's tables, its queries, and their published answers at scale factor 1
#[derive(Parser)]
struct Arguments {
    folder: PathBuf,
    #[arg(long, default_value_t = 1.0)]
    scale_factor: f64,
}

fn main() -> Result<()> {
    let Arguments { folder, scale_factor } = Arguments::parse();
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    macro_rules! tables {
        ($($name:literal: $generator:ident $format:ident),*) => {$(
            let rows = generators::$generator::new(scale_factor, 1, 1).iter().map(csv::$format::new);
            write_table(&folder.join(concat!($name, ".csv")), csv::$format::header(), rows)?;
        )*};
    }
    tables!(
        "region": RegionGenerator RegionCsv,
        "nation": NationGenerator NationCsv,
        "supplier": SupplierGenerator SupplierCsv,
        "customer": CustomerGenerator CustomerCsv,
        "part": PartGenerator PartCsv,
        "partsupp": PartSuppGenerator PartSuppCsv,
        "orders": OrderGenerator OrderCsv,
        "lineitem": LineItemGenerator LineItemCsv
    );
    for (number, (parameters, rows)) in (1..).zip(VALIDATION) {
        let published = QueryAndAnswer::new(number, 1.0).map_err(anyhow::Error::msg)?;
        fs::write(folder.join(format!("q{number:02}.sql")), query(published.query(), parameters, rows))?;
        fs::write(folder.join(format!("q{number:02}.answer")), published.answer().trim_start_matches('\n'))?;
    }
    Ok(())
}

fn write_table(path: &Path, header: &str, mut rows: impl Iterator<Item = impl Display>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{header}")?;
    rows.try_for_each(|row| writeln!(file, "{row}"))?;
    Ok(file.flush()?)
}

/// One statement that other engines take too: the view of query 15 becomes a `WITH`.
fn query(template: &str, parameters: &str, rows: Option<u32>) -> String {
    let mut sql = template.replace("revenue:s", "revenue0").replace("day (3)", "day");
    let parameters: Vec<_> = parameters.split('|').collect();
    for (at, value) in parameters.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", at + 1), value);
    }
    let statements: Vec<_> = sql.split(';').map(str::trim).collect();
    let select = match statements[0].strip_prefix("create view") {
        Some(view) => format!("with{})\n{}", view.replacen(" as", " as (", 1), statements[1]),
        None => statements[0].to_owned(),
    };
    select + &rows.map_or(String::new(), |rows| format!("\nlimit {rows}")) + "\n"
}
