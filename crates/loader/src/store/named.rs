//! A pool's sources, or its destinations.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Store;

/// Stores by name. All clones share them, so that the embedder can change them while jobs run.
#[derive(Clone, Default)]
pub struct Stores(Arc<RwLock<BTreeMap<String, Store>>>);

impl Stores {
    pub fn get(&self, name: &str) -> Option<Store> {
        self.0.read().get(name).cloned()
    }

    pub fn set(&self, stores: BTreeMap<String, Store>) {
        *self.0.write() = stores;
    }
}

impl FromIterator<(String, Store)> for Stores {
    fn from_iter<I: IntoIterator<Item = (String, Store)>>(stores: I) -> Self {
        Self(Arc::new(RwLock::new(stores.into_iter().collect())))
    }
}
