//! What the load tells the test.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A connection to this port of the load's pod ends the load, and gets the [`Tally`] as JSON.
pub(crate) const PORT: u16 = 7000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// By the kind of client.
    pub(crate) clients: BTreeMap<String, Count>,
    /// The id of each note whose job the app has accepted.
    pub(crate) notes: Vec<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count {
    pub(crate) answered: usize,
    /// How many requests failed, by the cause.
    pub(crate) failed: BTreeMap<String, usize>,
}
