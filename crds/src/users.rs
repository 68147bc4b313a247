//! The caps on what users' jobs may ask for.
//!
//! Workers apply them to clients. The chart's admission policy applies the same rule to Jobs.

use dorsal_model::Share;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

/// For each value: the lowest that is set for the user, or else the lowest for their groups.
pub fn cap(caps: &[UserCap], user: &str, groups: &[String]) -> Share {
    let own: Vec<_> = caps.iter().filter(|cap| cap.user.as_deref() == Some(user)).collect();
    let shared: Vec<_> =
        caps.iter().filter(|cap| groups.iter().any(|group| cap.group.as_ref() == Some(group))).collect();
    let priority = |caps: &[&UserCap]| caps.iter().filter_map(|cap| cap.max_priority).min();
    let parallelism = |caps: &[&UserCap]| caps.iter().filter_map(|cap| cap.max_parallelism).min();
    Share {
        priority: priority(&own).or(priority(&shared)).unwrap_or(Share::MOST.priority),
        parallelism: parallelism(&own).or(parallelism(&shared)).unwrap_or(Share::MOST.parallelism),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
