//! The caps on what users' jobs may ask for, and the limits on what their queries may use.
//!
//! Workers apply them to clients. The chart's admission policy applies the same caps to Jobs.

use std::time::Duration;

use dorsal_model::{Share, UserLimits};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserCap {
    /// A Kubernetes user, such as system:serviceaccount:research:intern.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub user: Option<String>,
    /// A Kubernetes group, such as system:serviceaccounts:research.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub group: Option<String>,
    /// The highest priority that they may ask for. Their queries that ask for none run at 4, or at
    /// this if it is lower.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = *Share::PRIORITIES.start(), max = *Share::PRIORITIES.end()))]
    pub max_priority: Option<u8>,
    /// The highest parallelism that they may ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = *Share::PARALLELISMS.start(), max = *Share::PARALLELISMS.end()))]
    pub max_parallelism: Option<u16>,
    /// How many queries each of them may have running in the pool. Further queries wait as Queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub max_running_queries: Option<u32>,
    /// The memory that each one's queries and uploads may reserve together on each worker, such as
    /// 512Mi. Beyond it they spill, or fail if they cannot. It must be 16Mi or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<Quantity>,
    /// How long one of their queries may run, in seconds. Time in the queue does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 86400))]
    pub query_timeout_seconds: Option<u32>,
}

/// The lowest value that is set for the user, or else the lowest for their groups.
fn lowest<T: Ord>(
    caps: &[UserCap],
    user: &str,
    groups: &[String],
    value: fn(&UserCap) -> Option<T>,
) -> Option<T> {
    let own = caps.iter().filter(|cap| cap.user.as_deref() == Some(user));
    let shared = caps.iter().filter(|cap| groups.iter().any(|group| cap.group.as_ref() == Some(group)));
    own.filter_map(value).min().or_else(|| shared.filter_map(value).min())
}

pub fn cap(caps: &[UserCap], user: &str, groups: &[String]) -> Share {
    Share {
        priority: lowest(caps, user, groups, |cap| cap.max_priority).unwrap_or(Share::MOST.priority),
        parallelism: lowest(caps, user, groups, |cap| cap.max_parallelism).unwrap_or(Share::MOST.parallelism),
    }
}

pub fn limits(caps: &[UserCap], user: &str, groups: &[String]) -> UserLimits {
    let seconds = lowest(caps, user, groups, |cap| cap.query_timeout_seconds);
    UserLimits {
        max_running_queries: lowest(caps, user, groups, |cap| cap.max_running_queries),
        max_memory_bytes: lowest(caps, user, groups, |cap| cap.max_memory.as_ref().and_then(quantity::bytes)),
        query_timeout: seconds.map(|seconds| Duration::from_secs(seconds.into())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_limit_is_found_by_itself() {
        let caps: Vec<UserCap> = serde_json::from_value(json!([
            {"group": "staff", "maxMemory": "1Gi", "maxRunningQueries": 2},
            {"group": "interns", "maxMemory": "900M"},
            {"user": "ann", "maxRunningQueries": 5},
        ]))
        .unwrap();
        let expected = UserLimits {
            max_running_queries: Some(5),
            max_memory_bytes: Some(900_000_000),
            query_timeout: None,
        };
        assert_eq!(limits(&caps, "ann", &["staff", "interns"].map(String::from)), expected);
    }

    #[test]
    fn a_users_own_cap_outranks_the_lowest_of_their_groups() {
        let caps: Vec<UserCap> = serde_json::from_value(json!([
            {"group": "staff", "maxPriority": 6, "maxParallelism": 4},
            {"group": "interns", "maxPriority": 2},
            {"user": "lead", "maxPriority": 8},
        ]))
        .unwrap();
        let groups = ["staff", "interns"].map(String::from);
        assert_eq!(cap(&caps, "intern", &groups), Share { priority: 2, parallelism: 4 });
        assert_eq!(cap(&caps, "lead", &groups), Share { priority: 8, parallelism: 4 });
        assert_eq!(cap(&caps, "staff", &[]), Share::MOST);
    }
}
