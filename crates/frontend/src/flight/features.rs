//! What a driver is told of the server, its SQL and its types.
//!
//! JDBC casts each value to a type of its own choosing, and older versions fail on a missing one. So
//! all are given, with flags and bit masks as 32 bits and limits as 64.

use std::collections::BTreeMap;

use arrow_flight::error::Result;
use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Nullable, Searchable, SqlInfo, SqlNullOrdering as Nulls, SqlSupportedCaseSensitivity,
    SqlSupportedTransaction, SqlTransactionIsolationLevel, XdbcDataType,
};
use dorsal_model::{ColumnType, PLAIN_TYPES};
use dorsal_sql::MAX_SCRIPT_BYTES;

const SERIALISABLE: i32 = SqlTransactionIsolationLevel::SqlTransactionSerializable as i32;

pub(super) fn dialect() -> Result<SqlInfoData> {
    use SqlInfo::*;
    let mut info = SqlInfoDataBuilder::new();
    for (name, text) in [
        (FlightSqlServerName, "Dorsal"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "\""),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
        (SqlCatalogTerm, "catalog"),
    ] {
        info.append(name, text);
    }
    for name in [
        FlightSqlServerSql,
        FlightSqlServerCancel,
        FlightSqlServerBulkIngestion,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlSupportsNonNullableColumns,
        SqlCatalogAtStart,
        SqlCorrelatedSubqueriesSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlBatchUpdatesSupported,
        SqlTransactionsSupported,
        FlightSqlServerIngestTransactionsSupported,
    ] {
        info.append(name, true);
    }
    for name in [
        FlightSqlServerReadOnly,
        FlightSqlServerSubstrait,
        SqlDdlCatalog,
        SqlDdlSchema,
        SqlDdlTable,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ] {
        info.append(name, false);
    }
    // In a mask, bit n stands for the value n of the specification's enum.
    for (name, flags) in [
        (FlightSqlServerTransaction, SqlSupportedTransaction::Transaction.into()),
        (SqlIdentifierCase, SqlSupportedCaseSensitivity::SqlCaseSensitivityLowercase.into()),
        (SqlQuotedIdentifierCase, SqlSupportedCaseSensitivity::SqlCaseSensitivityUnknown.into()),
        (SqlNullOrdering, Nulls::SqlNullsSortedHigh.into()),
        (SqlSupportedGroupBy, 0b11),
        (SqlSupportedGrammar, 0b1),
        (SqlAnsi92SupportedLevel, 0),
        (SqlOuterJoinsSupportLevel, 0b110),
        (SqlSchemasSupportedActions, 0),
        (SqlCatalogsSupportedActions, 0),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b1111),
        (SqlSupportedUnions, 0b11),
        (SqlSupportedTransactionsIsolationLevels, 1 << SERIALISABLE),
        (SqlSupportedResultSetTypes, 0b10),
        (SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10_i32),
    ] {
        info.append(name, flags);
    }
    info.append(SqlDefaultTransactionIsolation, i64::from(SERIALISABLE));
    // Zero is no limit.
    for limit in SqlMaxBinaryLiteralLength as u32..SqlDefaultTransactionIsolation as u32 {
        if limit != SqlMaxRowSizeIncludesBlobs as u32 {
            info.append(
                limit,
                if limit == SqlMaxStatementLength as u32 { MAX_SCRIPT_BYTES as i64 } else { 0 },
            );
        }
    }
    info.append(SqlKeywords, &["ASOF", "EXPLAIN", "ILIKE", "LIMIT", "MATCH_CONDITION", "OFFSET", "OVERWRITE", "QUALIFY", "SHOW"][..]);
    // These are for JDBC's escapes, such as {fn ABS(x)}, which are not understood.
    for name in [SqlNumericFunctions, SqlStringFunctions, SqlSystemFunctions, SqlDatetimeFunctions] {
        info.append(name, Vec::<String>::new());
    }
    info.append(SqlSupportsConvert, BTreeMap::<i32, Vec<i32>>::new());
    info.build()
}

pub(super) fn types() -> Result<XdbcTypeInfoData> {
    let mut types = XdbcTypeInfoDataBuilder::new();
    for column_type in PLAIN_TYPES.into_iter().chain([ColumnType::Decimal { precision: 38, scale: 38 }]) {
        types.append(type_info(column_type));
    }
    types.build()
}

/// The most digits of a number, or characters of a date or time.
pub(super) fn column_size(column_type: ColumnType) -> Option<i32> {
    type_info(column_type).column_size
}

fn type_info(column_type: ColumnType) -> XdbcTypeInfo {
    use XdbcDataType::*;
    let (data_type, column_size, literal_prefix) = match column_type {
        ColumnType::Boolean => (XdbcBit, Some(1), None),
        ColumnType::SmallInt => (XdbcSmallint, Some(5), None),
        ColumnType::Integer => (XdbcInteger, Some(10), None),
        ColumnType::BigInt => (XdbcBigint, Some(19), None),
        ColumnType::Real => (XdbcReal, Some(7), None),
        ColumnType::Double => (XdbcDouble, Some(15), None),
        ColumnType::Decimal { precision, .. } => (XdbcDecimal, Some(precision.into()), None),
        ColumnType::Varchar => (XdbcVarchar, None, Some("'")),
        ColumnType::Bytea => (XdbcVarbinary, None, Some("X'")),
        ColumnType::Date => (XdbcDate, Some(10), Some("DATE '")),
        ColumnType::Time => (XdbcTime, Some(18), Some("TIME '")),
        ColumnType::Timestamp => (XdbcTimestamp, Some(29), Some("TIMESTAMP '")),
        ColumnType::TimestampTz => (XdbcTimestamp, Some(35), Some("TIMESTAMPTZ '")),
    };
    let plain = XdbcTypeInfo {
        type_name: column_type.to_string(),
        data_type,
        sql_data_type: data_type,
        column_size,
        literal_prefix: literal_prefix.map(String::from),
        literal_suffix: literal_prefix.map(|_| "'".into()),
        nullable: Nullable::NullabilityNullable,
        case_sensitive: column_type == ColumnType::Varchar,
        searchable: if column_type == ColumnType::Varchar { Searchable::Full } else { Searchable::Basic },
        ..XdbcTypeInfo::default()
    };
    match column_type {
        ColumnType::Decimal { scale, .. } => XdbcTypeInfo {
            type_name: "DECIMAL".into(),
            create_params: Some(vec!["precision".into(), "scale".into()]),
            minimum_scale: Some(0),
            maximum_scale: Some(scale.into()),
            ..plain
        },
        _ => plain,
    }
}
