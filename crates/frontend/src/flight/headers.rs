//! Reads a call's priority, parallelism, moment and query id from its headers.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use dorsal_error::{FailureKind, Result};
use dorsal_model::{Moment, Share};
use dorsal_protocol::Caller;
use dorsal_protocol::flight::{AS_OF_HEADER, PARALLELISM_HEADER, PRIORITY_HEADER, QUERY_ID_HEADER};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};

/// A missing header gives the default, or the caller's cap if that is lower.
pub(super) fn requested_share(caller: &Caller, headers: &MetadataMap) -> Result<Share> {
    let (cap, usual) = (caller.cap, Share::DEFAULT);
    let priority = header_value(caller, headers, PRIORITY_HEADER, Share::PRIORITIES, cap.priority)?;
    let parallelism =
        header_value(caller, headers, PARALLELISM_HEADER, Share::PARALLELISMS, cap.parallelism)?;
    Ok(Share {
        priority: priority.unwrap_or(usual.priority.min(cap.priority)),
        parallelism: parallelism.unwrap_or(usual.parallelism.min(cap.parallelism)),
    })
}

/// An empty header stands for the present, since a driver may have no way to take a header back.
pub(super) fn requested_moment(headers: &MetadataMap) -> Result<Option<Moment>> {
    let text = last(headers, AS_OF_HEADER)
        .filter(|value| !value.is_empty())
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    let moment = text.map(|text| text.parse()).transpose();
    moment.map_err(|cause| FailureKind::Invalid.because(format!("{AS_OF_HEADER}: {cause}")))
}

pub(super) fn query_id(headers: &MetadataMap) -> Option<Vec<u8>> {
    last(headers, QUERY_ID_HEADER).filter(|value| !value.is_empty()).map(|value| value.as_bytes().into())
}

/// ADBC appends to a header that is set again, so the last is the one that is meant.
fn last<'a>(headers: &'a MetadataMap, header: &str) -> Option<&'a AsciiMetadataValue> {
    headers.get_all(header).iter().next_back()
}

fn header_value<N>(
    caller: &Caller,
    headers: &MetadataMap,
    header: &str,
    valid: RangeInclusive<N>,
    cap: N,
) -> Result<Option<N>>
where
    N: FromStr + PartialOrd + Display,
{
    let Some(value) = last(headers, header) else { return Ok(None) };
    match value.to_str().ok().and_then(|text| text.parse().ok()).filter(|number| valid.contains(number)) {
        Some(number) if number <= cap => Ok(Some(number)),
        Some(number) => Err(FailureKind::Forbidden.because(format!(
            "{header} is {number}, but the pool caps {} at {cap}; ask for {cap} or less",
            caller.name
        ))),
        None => Err(FailureKind::Invalid.because(format!(
            "{header} must be from {} to {}",
            valid.start(),
            valid.end()
        ))),
    }
}
