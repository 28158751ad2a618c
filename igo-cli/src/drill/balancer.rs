//! The drill as a load balancer: it sends each request to one of the servers that are ready.

use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;

use super::connection::Port;

/// A drill without `--from` has only the new release.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Release {
    Old,
    New,
}

/// One process, as the clients see it.
pub(super) struct Backend {
    pub(super) release: Release,
    /// The port of each of its servers, by name. The main server's name is empty.
    pub(super) ports: BTreeMap<String, Port>,
}

#[derive(Default)]
pub(super) struct Balancer {
    ready: Mutex<Vec<Arc<Backend>>>,
}

impl Balancer {
    pub(super) fn add(&self, backend: &Arc<Backend>) {
        let mut ready = self.ready.lock();
        if !ready.iter().any(|other| Arc::ptr_eq(other, backend)) {
            ready.push(backend.clone());
        }
    }

    pub(super) fn remove(&self, backend: &Arc<Backend>) {
        self.ready.lock().retain(|other| !Arc::ptr_eq(other, backend));
    }

    pub(super) fn pick(&self) -> Option<Arc<Backend>> {
        fastrand::choice(self.ready.lock().iter()).cloned()
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Old => "old release",
            Self::New => "new release",
        })
    }
}
