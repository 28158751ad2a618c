//! What the services of one replica share.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};

use super::{board::Board, health::Health};
use crate::{runner::Runner, store::Store};

pub(super) struct Replica {
    /// On the queue's own pool.
    pub(super) store: Store,
    pub(super) runner: Arc<Runner>,
    pub(super) board: Board,
    pub(super) health: Health,
    /// Tells the claimer that a job may be due.
    pub(super) hint: Arc<Notify>,
    pub(super) recover_after: Duration,
    pub(super) claims_since_vacuum: watch::Sender<usize>,
}
