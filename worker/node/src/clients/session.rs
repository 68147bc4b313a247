//! Flight's session options, by which drivers choose a catalog and a schema. There is only one to choose.
//!
//! The `arrow-flight` crate lacks these messages.

use std::collections::BTreeMap;

use bytes::Bytes;
use dorsal_planner::{CATALOG, PUBLIC};
use prost::Message;
use tonic::Status;

use super::flight::decode;

const OPTIONS: [(&str, &str); 2] = [("catalog", CATALOG), ("schema", PUBLIC)];

/// Both `SetSessionOptionsRequest` and `GetSessionOptionsResult`.
#[derive(Message)]
struct Options {
    #[prost(btree_map = "string, message", tag = "1")]
    options: BTreeMap<String, OptionValue>,
}

#[derive(PartialEq, Message)]
struct OptionValue {
    #[prost(string, tag = "1")]
    string_value: String,
}

#[derive(Message)]
struct CloseSessionResult {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// A result that lists no errors is empty.
pub(super) fn set(request: &Bytes) -> Result<Vec<u8>, Status> {
    let asked = decode::<Options>(request)?.options;
    match asked.iter().find(|(name, value)| !OPTIONS.contains(&(name, &value.string_value))) {
        None => Ok(Vec::new()),
        Some((name, _)) => Err(Status::invalid_argument(format!(
            "cannot set {name} to that; the catalog is {CATALOG}, the schema is {PUBLIC}, and there is no other option"
        ))),
    }
}

pub(super) fn get() -> Vec<u8> {
    let options = OPTIONS.map(|(name, value)| (name.into(), OptionValue { string_value: value.into() }));
    Options { options: options.into() }.encode_to_vec()
}

pub(super) fn close() -> Vec<u8> {
    const CLOSED: i32 = 1;
    CloseSessionResult { status: CLOSED }.encode_to_vec()
}
