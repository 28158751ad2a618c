//! A count of unfinished work in which every item has a name.

use std::{borrow::Cow, panic::Location, sync::Arc};

use slab::Slab;
use tokio::{sync::watch, time::Instant};

use crate::InFlight;

/// Its watchers are woken only when it becomes empty.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger(watch::Sender<Book>);

#[derive(Debug, Default)]
struct Book {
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

/// One item of a [`Ledger`]. Dropping it reports completion, also in a panic.
#[derive(Debug)]
pub(crate) struct Ticket {
    ledger: Ledger,
    key: usize,
}

impl Ledger {
    /// Adds an item. A sealed ledger hands `what` back.
    pub(crate) fn enter(
        &self,
        owner: impl Into<Arc<str>>,
        what: impl Into<Cow<'static, str>>,
        location: Option<&'static Location<'static>>,
    ) -> Result<Ticket, Cow<'static, str>> {
        let entry =
            Entry { owner: owner.into(), what: what.into(), since: Instant::now(), location };
        let key = self.update(|book| match book.sealed {
            true => Err(entry.what),
            false => Ok(book.entries.insert(entry)),
        })?;
        Ok(Ticket { ledger: self.clone(), key })
    }

    pub(crate) fn seal(&self) {
        self.update(|book| book.sealed = true);
    }

    pub(crate) async fn idle(&self) {
        drop(self.0.subscribe().wait_for(|book| book.entries.is_empty()).await);
    }

    /// Seals the ledger in the same instant in which it is found empty, so nothing slips between.
    pub(crate) async fn seal_when_idle(&self) {
        let seal_if_empty = |book: &mut Book| {
            book.sealed |= book.entries.is_empty();
            book.sealed
        };
        while !self.update(seal_if_empty) {
            self.idle().await;
        }
    }

    /// Changes the book without waking anybody.
    fn update<T>(&self, change: impl FnOnce(&mut Book) -> T) -> T {
        let mut outcome = None;
        self.0.send_if_modified(|book| outcome.replace(change(book)).is_some());
        outcome.expect("the closure has been called")
    }

    pub(crate) fn list(&self) -> Vec<InFlight> {
        let describe = |(_, entry): (usize, &Entry)| {
            let mut item = InFlight::new(entry.what.clone(), entry.since.elapsed());
            item.owner = entry.owner.to_string();
            entry.location.into_iter().fold(item, InFlight::at)
        };
        self.0.borrow().entries.iter().map(describe).collect()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.ledger.0.send_if_modified(|book| {
            book.entries.remove(self.key);
            book.entries.is_empty()
        });
    }
}
