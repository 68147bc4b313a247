//! Backs a pool up while it runs, and restores a pool or one table.
//!
//! A backup is one snapshot's [image](dorsal_storage::Image) with the files that it names. A restore is one commit, which
//! gives each file a new id. So a restore that fails leaves nothing behind, and needs no particular number of workers.
//!
//! - `copier` moves a few files on any worker, and `batches` hands those to the dispatcher.
//! - `take` and `restore` are what a coordinator does. `bootstrap` restores a new pool, and keeps it closed until then.

mod batches;
mod bootstrap;
mod copier;
mod restore;
mod take;

use std::sync::Arc;

use dorsal_cluster::Membership;
use dorsal_runtime::Platform;

pub(crate) use self::bootstrap::{Bootstrap, RestoreGate};
pub(crate) use self::copier::Copier;
pub use self::restore::Restored;
use crate::dispatch::Dispatcher;

/// Its calls must be polled on the job's threads. They leave their changes in the transaction, uncommitted.
#[derive(Clone)]
pub(crate) struct Backups {
    pub copier: Arc<Copier>,
    pub dispatcher: Dispatcher,
    pub membership: Arc<Membership>,
    pub platform: Arc<dyn Platform>,
}
