//! A count of unfinished work in which every item has a name.

use std::{borrow::Cow, panic::Location, sync::Arc};

use slab::Slab;
use tokio::{sync::watch, time::Instant};

use crate::InFlight;

/// A list of unfinished items. Tasks that wait on it are woken only when it becomes empty.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    entries: Slab<Entry>,
    sealed: bool,
}

#[derive(Debug)]
struct Entry {
    owner: Arc<str>,
    what: Cow<'static, str>,
    since: Instant,
    location: Option<&'static Location<'static>>,
}

/// The guard for one item of a [`Ledger`]. Dropping it marks the item as finished, even in a panic.
#[derive(Debug)]
pub(crate) struct Ticket {
    ledger: Ledger,
    key: usize,
}

impl Ledger {
    /// Adds an item. A sealed ledger accepts no more items, and returns `what` as the error.
    pub(crate) fn enter(
        &self,
        owner: impl Into<Arc<str>>,
        what: impl Into<Cow<'static, str>>,
        location: Option<&'static Location<'static>>,
    ) -> Result<Ticket, Cow<'static, str>> {
        let entry =
            Entry { owner: owner.into(), what: what.into(), since: Instant::now(), location };
        let key = self.update(|state| {
            if state.sealed { Err(entry.what) } else { Ok(state.entries.insert(entry)) }
        })?;
        Ok(Ticket { ledger: self.clone(), key })
    }

    pub(crate) fn seal(&self) {
        self.update(|state| state.sealed = true);
    }

    pub(crate) async fn idle(&self) {
        let mut states = self.0.subscribe();
        states.wait_for(|state| state.entries.is_empty()).await.expect("`self` holds the sender");
    }

    /// Waits until the ledger is empty, and seals it. The check and the sealing happen under one
    /// lock, so no item can be added between them.
    pub(crate) async fn seal_when_idle(&self) {
        let seal_if_empty = |state: &mut State| {
            if state.entries.is_empty() {
                state.sealed = true;
            }
            state.sealed
        };
        while !self.update(seal_if_empty) {
            self.idle().await;
        }
    }

    /// Changes the state without waking the waiting tasks.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut outcome = None;
        self.0.send_if_modified(|state| {
            outcome = Some(change(state));
            // The waiting tasks care only about an empty ledger, which a dropped ticket announces.
            false
        });
        outcome.expect("the closure has been called")
    }

    pub(crate) fn list(&self) -> Vec<InFlight> {
        self.0.borrow().entries.iter().map(|(_, entry)| entry.describe()).collect()
    }
}

impl Entry {
    fn describe(&self) -> InFlight {
        let mut item = InFlight::new(self.what.clone(), self.since.elapsed());
        item.owner = self.owner.to_string();
        match self.location {
            Some(location) => item.at(location),
            None => item,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.ledger.0.send_if_modified(|state| {
            state.entries.remove(self.key);
            state.entries.is_empty()
        });
    }
}
