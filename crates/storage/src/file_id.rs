//! The names of segments, results and pages of the timeline.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Identifies a file. It is serialised as the file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FileId {
    /// The sequence number of the writing job's snapshot. Once the horizon has passed it, the file can no longer be
    /// committed, so an uncommitted file is garbage.
    pub base: u64,
    /// Random, so that no two writes ever share a file.
    pub unique: Uuid,
    pub kind: FileKind,
}

impl FileId {
    pub(crate) fn path(self) -> String {
        format!("{}/{self}", self.kind.folder_and_extension().0)
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}.{}", self.base, self.unique.simple(), self.kind.folder_and_extension().1)
    }
}

impl From<FileId> for String {
    fn from(id: FileId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for FileId {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let parse = || {
            let (base, rest) = name.split_once('-')?;
            let (unique, extension) = rest.split_once('.')?;
            let kind = FileKind::ALL.into_iter().find(|kind| kind.folder_and_extension().1 == extension)?;
            Some(Self { base: base.parse().ok()?, unique: unique.parse().ok()?, kind })
        };
        parse().ok_or_else(|| format!("{name:?} is not the name of a stored file"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    Segment,
    Result,
    Timeline,
}

impl FileKind {
    pub(crate) const ALL: [Self; 3] = [Self::Segment, Self::Result, Self::Timeline];

    pub fn folder_and_extension(self) -> (&'static str, &'static str) {
        match self {
            Self::Segment => ("segments", "parquet"),
            Self::Result => ("results", "arrows"),
            Self::Timeline => ("timeline", "json"),
        }
    }
}
