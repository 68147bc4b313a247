//! Which files a path with wildcards selects. A folder and a bucket answer alike.

use std::collections::BTreeSet;

use glob::Pattern;

use super::StoreError;
use crate::error::quoted;

const ANY_FOLDERS: &str = "**";

/// A pattern for each level of folders, the last for the file.
#[derive(Clone)]
pub(super) struct Selector(Vec<Pattern>);

/// The levels of a selector that may match the next name of a path.
type Levels = BTreeSet<usize>;

/// Whether a program put this beside the data. Wildcards pass over such names.
fn is_hidden(name: &str, is_folder: bool) -> bool {
    // Hadoop's rule, but `_key=1` is a partition and `_2024.csv` may be anyone's file.
    let is_hadoops = name.starts_with('_') && !name.contains(if is_folder { '=' } else { '.' });
    // `_$folder$` is Hadoop's marker for a folder in S3, and `~$` starts the lock file of an open workbook.
    is_hadoops
        || name.starts_with('.')
        || name == "lost+found"
        || name.ends_with("_$folder$")
        || name.starts_with("~$")
}

/// Whether the path is a marker file or an unfinished part in Spark's output, which a shell's `*` also matches.
pub fn is_left_by_spark(path: &std::path::Path) -> bool {
    path.iter().any(|part| part == "_temporary")
        || path.file_name().is_some_and(|name| {
            ["_SUCCESS", "_metadata", "_common_metadata"].iter().any(|mark| name == *mark)
        })
}

/// For a parameter's value in a path, where it must match only itself.
pub fn as_pattern_part(value: &str) -> Result<String, String> {
    dorsal_model::as_path_part(value).map(|part| Pattern::escape(&part))
}

impl Selector {
    pub fn new(path: &str) -> Result<Self, StoreError> {
        let refuse = |cause: &str| StoreError::Invalid(format!("the path {} {cause}", quoted(path)));
        let mut parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.contains(&"..") {
            return Err(refuse("must be within the source, with no / at its start and no .."));
        }
        if parts.last() == Some(&ANY_FOLDERS) {
            parts.push("*");
        }
        let levels = parts.into_iter().map(Pattern::new).collect::<Result<_, _>>();
        levels.map(Self).map_err(|error| refuse(&format!("is no valid pattern: {}", error.msg)))
    }

    /// The names at the start that have no wildcard, and whether they are the whole path.
    pub fn fixed_start(&self) -> (String, bool) {
        let names = self.0.iter().map(Pattern::as_str).take_while(|name| !name.contains(['*', '?', '[']));
        let names: Vec<_> = names.collect();
        (names.join("/"), names.len() == self.0.len())
    }

    pub fn matches(&self, file: &str) -> bool {
        self.levels_after(file, false).contains(&self.0.len())
    }

    pub fn may_match_within(&self, folder: &str) -> bool {
        self.levels_after(folder, true).iter().any(|&level| level < self.0.len())
    }

    fn levels_after(&self, path: &str, is_folder: bool) -> Levels {
        let (mut names, mut levels) =
            (path.split('/').filter(|name| !name.is_empty()).peekable(), self.reached_from(0));
        while let Some(name) = names.next() {
            let is_folder = is_folder || names.peek().is_some();
            levels = levels.into_iter().flat_map(|level| self.step(level, name, is_folder)).collect();
        }
        levels
    }

    /// `level`, and those after it that are reached if `**` stands for no folder.
    fn reached_from(&self, level: usize) -> Levels {
        let skipped = self.0[level..].iter().take_while(|pattern| pattern.as_str() == ANY_FOLDERS).count();
        (level..=level + skipped).collect()
    }

    fn step(&self, level: usize, name: &str, is_folder: bool) -> Levels {
        let Some(pattern) = self.0.get(level) else { return Levels::new() };
        // A hidden name is matched only by a pattern that spells out its first letter.
        let is_visible =
            !is_hidden(name, is_folder) || pattern.as_str().chars().next() == name.chars().next();
        match pattern.as_str() {
            ANY_FOLDERS if is_folder && !is_hidden(name, true) => self.reached_from(level),
            ANY_FOLDERS => Levels::new(),
            _ if is_visible && pattern.matches(name) => self.reached_from(level + 1),
            _ => Levels::new(),
        }
    }
}
