//! A folder of backups, in a bucket or on a file system. It knows nothing of workers or jobs.
//!
//! | Path | Holds |
//! |---|---|
//! | `files/<checksum>.<extension>` | A segment or a result. All backups that have it share it |
//! | `partial/<name>.json` | The image of a backup that is being written. It keeps those files from being pruned |
//! | `backups/<name>.json` | The image of a backup that is whole |
//!
//! - `name` is a backup's name, and `folder` reads and writes the objects.
//! - `writing` adds a backup, `reading` opens one, and `pruning` deletes old ones.
//!
//! Invariant: an image enters `backups/` only after each of its files has been read back and verified, and a file is
//! deleted only after every image that names it.

mod folder;
mod name;
mod pruning;
mod reading;
mod writing;

pub use folder::Folder;
pub use name::Name;
pub use pruning::{Keep, Pruned};
pub use reading::Backup;
pub use writing::{Transfer, Writing};
