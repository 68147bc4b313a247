//! Answers Flight SQL's calls for catalogs, schemas, tables, keys and server information.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_flight::sql::{Command, CommandGetPrimaryKeys};
use dorsal_error::{Failure, Result};
use dorsal_protocol::{Backend, Client, Listed};
use dorsal_sql::{CATALOG, PUBLIC, SCHEMAS};
use tonic::Status;

use super::codec::unsupported;
use super::{features, result};

const TABLE: &str = "TABLE";
const VIEW: &str = "VIEW";
const SYSTEM_TABLE: &str = "SYSTEM TABLE";

pub(super) fn columns(backend: &dyn Backend, command: Command) -> Result<SchemaRef, Status> {
    Ok(answer(backend, command, &[])?.schema())
}

pub(super) async fn rows(
    backend: &dyn Backend,
    client: Client,
    command: Command,
) -> Result<RecordBatch, Status> {
    let tables = match &command {
        Command::CommandGetTables(asked) => backend.tables(client, asked.include_schema).await?,
        _ => Vec::new(),
    };
    answer(backend, command, &tables)
}

fn answer(backend: &dyn Backend, command: Command, tables: &[Listed]) -> Result<RecordBatch, Status> {
    let built = match command {
        Command::CommandGetCatalogs(asked) => {
            let mut rows = asked.into_builder();
            rows.append(CATALOG);
            rows.build()
        }
        Command::CommandGetDbSchemas(asked) => {
            let mut rows = asked.into_builder();
            SCHEMAS.iter().for_each(|schema| rows.append(CATALOG, schema));
            rows.build()
        }
        Command::CommandGetTableTypes(asked) => {
            let mut rows = asked.into_builder();
            [SYSTEM_TABLE, TABLE, VIEW].iter().for_each(|kind| rows.append(kind));
            rows.build()
        }
        Command::CommandGetTables(asked) => {
            let mut rows = asked.into_builder();
            for table in tables {
                let kind = match (table.schema, table.is_view) {
                    (PUBLIC, false) => TABLE,
                    (PUBLIC, true) => VIEW,
                    _ => SYSTEM_TABLE,
                };
                rows.append(CATALOG, table.schema, &table.name, kind, &result::columns(&table.columns))?;
            }
            rows.build()
        }
        Command::CommandGetSqlInfo(asked) => asked.into_builder(&features::dialect()?).build(),
        Command::CommandGetXdbcTypeInfo(asked) => asked.into_builder(&features::types()?).build(),
        Command::CommandGetPrimaryKeys(asked) => Ok(primary_key(backend, &asked).map_err(Failure::from)?),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_foreign_keys()),
        other => return Err(unsupported(other.type_url())),
    };
    Ok(built?)
}

fn primary_key(backend: &dyn Backend, asked: &CommandGetPrimaryKeys) -> Result<RecordBatch, ArrowError> {
    let is = |given: &Option<String>, only| given.as_deref().is_none_or(|name| name == only);
    let key = backend
        .table_key(&asked.table)
        .filter(|_| is(&asked.catalog, CATALOG) && is(&asked.db_schema, PUBLIC));
    let names = key.map(|key| key.columns).unwrap_or_default();
    let each = |text: &str| Arc::new(StringArray::from(vec![text; names.len()])) as ArrayRef;
    let own =
        [Field::new("key_name", DataType::Utf8, true), Field::new("key_sequence", DataType::Int32, false)];
    let columns = vec![
        each(CATALOG),
        each(PUBLIC),
        each(&asked.table),
        Arc::new(StringArray::from(names.clone())),
        each(&format!("{}_key", asked.table)),
        Arc::new(Int32Array::from_iter_values(1..=names.len() as i32)),
    ];
    RecordBatch::try_new(Arc::new(Schema::new([&naming_a_column("")[..], &own].concat())), columns)
}

fn no_foreign_keys() -> RecordBatch {
    let own = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    no_rows([&naming_a_column("pk_")[..], &naming_a_column("fk_"), &own].concat())
}

fn naming_a_column(prefix: &str) -> [Field; 4] {
    [("catalog", true), ("db_schema", true), ("table", false), ("column", false)]
        .map(|(part, nullable)| Field::new(format!("{prefix}{part}_name"), DataType::Utf8, nullable))
}

fn no_rows(fields: Vec<Field>) -> RecordBatch {
    RecordBatch::new_empty(Arc::new(Schema::new(fields)))
}
