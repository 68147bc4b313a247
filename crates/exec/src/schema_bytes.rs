//! Lets serde write and read a schema, in DataFusion's encoding.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Deserializer, Serializer, de, ser};

pub(crate) fn serialize<S: Serializer>(schema: &SchemaRef, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(&protobuf::Schema::try_from(&**schema).map_err(ser::Error::custom)?.encode_to_vec())
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SchemaRef, D::Error> {
    let schema = protobuf::Schema::decode(<&[u8]>::deserialize(from)?).map_err(de::Error::custom)?;
    Schema::try_from(&schema).map(Arc::new).map_err(de::Error::custom)
}
