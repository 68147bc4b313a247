//! Writes an expression as bytes. A built-in function goes by its name, and one in Python with its definition.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::protobuf::LogicalExprNode;
use prost::Message;

use crate::functions::registry;
use crate::python::PythonFunction;

pub(crate) fn encode(expr: &Expr) -> Result<Vec<u8>> {
    Ok(serialize_expr(expr, &Codec)?.encode_to_vec())
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Expr> {
    let node = LogicalExprNode::decode(bytes)
        .map_err(|cause| internal_datafusion_err!("cannot read an expression: {cause}"))?;
    Ok(parse_expr(&node, registry(), &Codec)?)
}

#[derive(Debug)]
struct Codec;

impl LogicalExtensionCodec for Codec {
    fn try_encode_udf(&self, function: &ScalarUDF, to: &mut Vec<u8>) -> Result<()> {
        if let Some(python) = function.inner().downcast_ref::<PythonFunction>() {
            *to = postcard::to_stdvec(python).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, definition: &[u8]) -> Result<Arc<ScalarUDF>> {
        let python = postcard::from_bytes::<PythonFunction>(definition);
        Ok(Arc::new(
            python
                .map_err(|cause| internal_datafusion_err!("cannot read the function {name}: {cause}"))?
                .into(),
        ))
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        only_expressions()
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        only_expressions()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        only_expressions()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        only_expressions()
    }
}

fn only_expressions<T>() -> Result<T> {
    internal_err!("a term cannot hold a query")
}
