//! Background work that keeps this worker's volume, and the tables, in shape.
//!
//! The *inventory* compares the files on disk with those that this worker should hold. Repair fetches the missing
//! files. Garbage collection deletes the files that nothing needs, and the copies that other workers now hold. The
//! scrubber reads every file now and then, so that damage shows up as a missing file.
//!
//! Compaction, retention and the check of a new key change the tables themselves. They run as ordinary transactions at the lowest priority.

mod compaction;
mod garbage_collection;
mod inventory;
mod inventory_updates;
mod keys;
mod merge_schedule;
mod repair;
mod retention;
mod scrub;

pub(crate) use compaction::Compactor;
pub(crate) use garbage_collection::GarbageCollector;
pub(crate) use inventory_updates::InventoryUpdater;
pub(crate) use keys::KeyKeeper;
pub(crate) use repair::Repair;
pub use retention::Expired;
pub(crate) use retention::RetentionEnforcer;
pub(crate) use scrub::Scrubber;
