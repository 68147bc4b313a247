//! The names that SQL can give to tables, and the list of all tables. The list backs both
//! `information_schema` and Flight SQL's metadata calls.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use dorsal_vector::type_name;

use crate::SystemTable;

pub const CATALOG: &str = "dorsal";
pub const PUBLIC: &str = "public";
pub(crate) const SYSTEM: &str = "system";
pub(crate) const INFORMATION: &str = "information_schema";
/// Begins the name of a schema that has the pool's tables as they were. The SQL of the moment follows it.
pub(crate) const PAST: &str = "as of ";
/// It has the tables of `public` as they are now, even in a script that reads as of an earlier moment.
pub(crate) const PRESENT: &str = "as they are now";
pub const SCHEMAS: [&str; 3] = [INFORMATION, PUBLIC, SYSTEM];
pub(crate) const INFORMATION_TABLES: [&str; 3] = ["columns", "schemata", "tables"];

pub struct Listed {
    pub schema: &'static str,
    pub name: String,
    pub is_view: bool,
    pub columns: SchemaRef,
}

#[derive(Default)]
pub(crate) struct Schemas {
    pub tables: Vec<Listed>,
}

impl Schemas {
    /// Lists the pool's tables, and the built-in tables of `information_schema` and `system`.
    pub fn new(pool: impl IntoIterator<Item = Listed>) -> Result<Self> {
        let mut tables = Vec::new();
        for name in INFORMATION_TABLES {
            let columns = Self::default().information(name)?.schema();
            tables.push(Listed { schema: INFORMATION, name: name.into(), is_view: true, columns });
        }
        tables.extend(pool);
        let system = |table: SystemTable| Listed {
            schema: SYSTEM,
            name: table.name().into(),
            is_view: true,
            columns: table.schema(),
        };
        tables.extend(SystemTable::ALL.map(system));
        Ok(Self { tables })
    }

    /// The rows of one of [`INFORMATION_TABLES`].
    pub(crate) fn information(&self, name: &str) -> Result<RecordBatch> {
        let columns = match name {
            "schemata" => {
                vec![("catalog_name", texts(SCHEMAS.map(|_| CATALOG))), ("schema_name", texts(SCHEMAS))]
            }
            "tables" => {
                let kinds = self.tables.iter().map(|table| if table.is_view { "VIEW" } else { "BASE TABLE" });
                [naming(self.tables.iter()), vec![("table_type", texts(kinds))]].concat()
            }
            _ => {
                let all = || {
                    self.tables
                        .iter()
                        .flat_map(|table| table.columns.fields().iter().map(move |field| (table, &**field)))
                };
                let positions = self.tables.iter().flat_map(|table| (1..).take(table.columns.fields().len()));
                let positions = (
                    "ordinal_position",
                    Arc::new(Int64Array::from_iter_values(positions.collect::<Vec<_>>())) as _,
                );
                let mut described = describing(&all().map(|(_, field)| field).collect::<Vec<_>>());
                described.insert(1, positions);
                [naming(all().map(|(table, _)| table)), described].concat()
            }
        };
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

/// What `DESCRIBE` gives.
pub(crate) fn describe_table(table: &Schema) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(describing(
        &table.fields().iter().map(|field| &**field).collect::<Vec<_>>(),
    ))?)
}

type Columns = Vec<(&'static str, ArrayRef)>;

fn naming<'a>(tables: impl Iterator<Item = &'a Listed>) -> Columns {
    let tables: Vec<_> = tables.collect();
    vec![
        ("table_catalog", texts(tables.iter().map(|_| CATALOG))),
        ("table_schema", texts(tables.iter().map(|table| table.schema))),
        ("table_name", texts(tables.iter().map(|table| &table.name))),
    ]
}

fn describing(fields: &[&Field]) -> Columns {
    vec![
        ("column_name", texts(fields.iter().map(|field| field.name()))),
        ("data_type", texts(fields.iter().map(|field| type_name(field.data_type())))),
        ("is_nullable", texts(fields.iter().map(|field| if field.is_nullable() { "YES" } else { "NO" }))),
    ]
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

pub(crate) fn is_public(table: &TableReference) -> bool {
    table.catalog().is_none_or(|name| name == CATALOG) && table.schema().is_none_or(|name| name == PUBLIC)
}

pub(crate) fn public_name(table: TableReference) -> Option<String> {
    is_public(&table).then(|| table.table().to_owned())
}

/// The name of a table that a statement makes or changes.
pub(crate) fn own_name(name: &ast::ObjectName) -> Result<String> {
    public_name(object_name_to_table_reference(name.clone(), true)?)
        .ok_or_else(|| plan_datafusion_err!("cannot change {name}: only the schema public can be written"))
}

/// Longer than any real column name can be, so it cannot clash.
pub(crate) const ROW_NUMBER_NAME: &str =
    "the number by which a statement knows each row of the table that it changes";

/// A table's columns, and then that of its row numbers.
pub(crate) fn with_row_numbers(columns: &Schema) -> SchemaRef {
    let number = Arc::new(Field::new(ROW_NUMBER_NAME, DataType::UInt64, false));
    Arc::new(Schema::new(columns.fields().iter().cloned().chain([number]).collect::<Vec<_>>()))
}

/// The temporary table of bound rows, which lets one `INSERT … VALUES` insert all of them at once.
pub(crate) const ARGUMENTS: &str = "the bound values";
