//! All of a server's connections.

use std::sync::{Arc, Weak};

use slab::Slab;
use tokio::sync::watch;

/// A connection stays registered until its last reference is dropped. Its task, a handler whose
/// client has disconnected and a WebSocket each hold one. So the drain is finished when the
/// registry is empty.
pub(crate) struct Registry<T>(watch::Sender<Slab<Weak<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T> Registry<T> {
    pub(super) fn add(&self, with_key: impl FnOnce(usize) -> T) -> Arc<T> {
        let mut added = None;
        self.0.send_if_modified(|all| {
            let entry = all.vacant_entry();
            let connection = added.insert(Arc::new(with_key(entry.key())));
            entry.insert(Arc::downgrade(connection));
            false
        });
        added.expect("the closure has run")
    }

    pub(super) fn remove(&self, key: usize) {
        self.0.send_if_modified(|all| {
            all.remove(key);
            all.is_empty()
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// Returns a copy of the list. Callers cannot iterate under the lock, since dropping the last
    /// reference to a connection takes that lock too.
    pub(super) fn all(&self) -> Vec<Arc<T>> {
        self.0.borrow().iter().filter_map(|(_, weak)| weak.upgrade()).collect()
    }

    pub(crate) async fn emptied(&self) {
        drop(self.0.subscribe().wait_for(Slab::is_empty).await);
    }
}
