//! All of a server's connections.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

use super::Connection;

/// A connection stays here until nothing refers to it: not its task, not a handler whose client
/// has gone, not a WebSocket. So an empty registry is a finished drain.
#[derive(Default)]
pub(crate) struct Registry {
    connections: Mutex<Slab<Weak<Connection>>>,
    emptied: Notify,
}

impl Registry {
    pub(super) fn add(&self, with_key: impl FnOnce(usize) -> Connection) -> Arc<Connection> {
        let mut connections = self.connections.lock();
        let connection = Arc::new(with_key(connections.vacant_key()));
        connections.insert(Arc::downgrade(&connection));
        connection
    }

    pub(super) fn remove(&self, key: usize) {
        let mut connections = self.connections.lock();
        connections.remove(key);
        if connections.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.connections.lock().len()
    }

    /// A copy, since letting go of the last reference to a connection takes the lock.
    pub(super) fn all(&self) -> Vec<Arc<Connection>> {
        self.connections.lock().iter().filter_map(|(_, weak)| weak.upgrade()).collect()
    }

    pub(crate) async fn emptied(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.len() == 0 {
                return;
            }
            emptied.await;
        }
    }
}
