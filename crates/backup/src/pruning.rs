//! Deletes old backups, and then the files that no backup names any longer.

use std::collections::BTreeSet;

use dorsal_error::Result;
use jiff::{SignedDuration, Timestamp};

use crate::folder::{FILES, Folder, PARTIAL, WHOLE, file_name, image_name};
use crate::name::Name;

/// A backup that is over either limit goes. The newest always stays.
#[derive(Clone, Copy)]
pub struct Keep {
    pub last: Option<u32>,
    pub days: Option<u32>,
}

pub struct Pruned {
    pub deleted: u64,
    pub kept: Vec<Name>,
}

impl Keep {
    /// `newer` is the number of good backups that are newer than this one.
    fn keeps(self, name: Name, newer: usize, now: Timestamp) -> bool {
        let is_recent = |days| now.duration_since(name.0) <= SignedDuration::from_hours(24 * i64::from(days));
        newer == 0 || (self.last.is_none_or(|last| newer < last as usize) && self.days.is_none_or(is_recent))
    }
}

/// Users may keep files of their own in the folder.
fn is_own(name: &str) -> bool {
    name.split_once('.').is_some_and(|(checksum, _)| {
        checksum.len() == 32 && checksum.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

impl Folder {
    /// Call it once the backup `own` is whole. It gives up the partial backups from before that one.
    pub async fn prune(&self, own: Name, keep: Keep, now: Timestamp) -> Result<Pruned> {
        // The files are listed first. A backup that begins later has then either been seen, or adds only unlisted files.
        let (files, partial) = (self.list(FILES).await?, self.images(PARTIAL).await?);
        let whole: Vec<_> = self.images(WHOLE).await?.into_keys().rev().collect();
        let (given_up, under_way): (Vec<_>, Vec<_>) = partial.into_keys().partition(|&name| name < own);
        if given_up.is_empty() && keep.last.or(keep.days).is_none() {
            return Ok(Pruned { deleted: 0, kept: whole });
        }
        // Nothing tells which files a damaged image names, so no file goes while one is kept.
        let (mut needed, mut are_all_known, mut good) = (BTreeSet::new(), true, 0);
        let (mut kept, mut old) = (Vec::new(), Vec::new());
        for name in whole {
            if !keep.keeps(name, good, now) {
                old.push(name);
                continue;
            }
            kept.push(name);
            let image = self.image(WHOLE, name).await?;
            (are_all_known, good) = (are_all_known && image.is_some(), good + usize::from(image.is_some()));
            needed.extend(image.iter().flat_map(|(image, _)| image.files()).map(file_name));
        }
        for name in under_way {
            let image = self.image(PARTIAL, name).await?;
            are_all_known &= image.is_some();
            needed.extend(image.iter().flat_map(|(image, _)| image.files()).map(file_name));
        }
        self.delete(WHOLE, old.iter().copied().map(image_name).collect::<Vec<_>>()).await?;
        let unused: Vec<_> = files
            .into_keys()
            .filter(|name| are_all_known && is_own(name) && !needed.contains(name))
            .collect();
        self.delete(FILES, unused).await?;
        self.delete(PARTIAL, given_up.into_iter().map(image_name).collect::<Vec<_>>()).await?;
        Ok(Pruned { deleted: old.len() as u64, kept })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_goes_past_either_limit_unless_it_is_the_newest() {
        let now: Timestamp = "2026-03-10T00:00:00Z".parse().unwrap();
        let keeps = |last, days, age_days: i64, newer| {
            Keep { last, days }.keeps(Name(now - SignedDuration::from_hours(24 * age_days)), newer, now)
        };
        assert!(keeps(None, None, 999, 999) && keeps(Some(1), Some(1), 999, 0));
        assert_eq!([keeps(Some(3), None, 0, 2), keeps(Some(3), None, 0, 3)], [true, false]);
        assert_eq!([keeps(Some(9), Some(7), 7, 1), keeps(Some(9), Some(7), 8, 1)], [true, false]);
    }
}
