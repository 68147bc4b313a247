//! Background work that keeps this worker's volume, and the tables, in shape.
//!
//! The *inventory* compares the files on disk with those that this worker should hold. Repair fetches the missing
//! files. Garbage collection deletes the files that nothing needs, and the copies that other workers now hold. The
//! scrubber reads every file now and then, so that damage shows up as a missing file.
//!
//! Compaction, retention, the check of a new key and a manifest's changes of columns (`declarations`) change the tables
//! themselves. They run as ordinary transactions at the lowest priority. `view_checks` only plans each View.
//!
//! `history` keeps the tables' past small, and `reclaim` gives some of it up when the disk runs short.

mod compaction;
mod declarations;
mod garbage_collection;
mod history;
mod inventory;
mod inventory_updates;
mod keys;
mod merge_schedule;
mod passes;
mod reclaim;
mod repair;
mod retention;
mod scrub;
mod view_checks;

pub(crate) use compaction::Compactor;
pub(crate) use declarations::DeclarationKeeper;
pub(crate) use garbage_collection::GarbageCollector;
pub(crate) use history::HistoryKeeper;
pub(crate) use inventory_updates::InventoryUpdater;
pub(crate) use keys::KeyKeeper;
pub(crate) use reclaim::HistoryReclaimer;
pub use reclaim::Reclaimed;
pub(crate) use repair::Repair;
pub use retention::Expired;
pub(crate) use retention::RetentionEnforcer;
pub(crate) use scrub::Scrubber;
pub(crate) use view_checks::ViewChecker;
