//! All of a server's connections.

use std::sync::{Arc, Weak};

use slab::Slab;
use tokio::sync::watch;

/// A connection stays registered until its last reference is dropped. Its task, a handler whose
/// client has disconnected and a WebSocket each hold one. So the drain is finished when the
/// registry is empty.
pub(crate) struct Registry<T> {
    /// Its receivers are woken only when the last connection is removed.
    entries: watch::Sender<Slab<Weak<T>>>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { entries: watch::Sender::default() }
    }
}

impl<T> Registry<T> {
    /// Adds what `create` returns. It is given the key to remove that by, and runs under the lock.
    pub(super) fn add(&self, create: impl FnOnce(usize) -> T) -> Arc<T> {
        let mut added = None;
        self.entries.send_if_modified(|entries| {
            let entry = entries.vacant_entry();
            let connection = Arc::new(create(entry.key()));
            entry.insert(Arc::downgrade(&connection));
            added = Some(connection);
            // Nobody waits for a connection to be added.
            false
        });
        added.expect("the closure has run")
    }

    pub(super) fn remove(&self, key: usize) {
        self.entries.send_if_modified(|entries| {
            entries.remove(key);
            entries.is_empty()
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.borrow().len()
    }

    /// Returns a copy of the list. Callers cannot iterate under the lock, since dropping the last
    /// reference to a connection takes that lock too.
    pub(super) fn all(&self) -> Vec<Arc<T>> {
        self.entries.borrow().iter().filter_map(|(_, weak)| weak.upgrade()).collect()
    }

    pub(crate) async fn emptied(&self) {
        // This cannot fail, since `self` holds the sender.
        let _ = self.entries.subscribe().wait_for(Slab::is_empty).await;
    }
}
