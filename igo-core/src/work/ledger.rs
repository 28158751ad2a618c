//! A count of unfinished work in which every item has a name.

use std::{borrow::Cow, panic::Location, sync::Arc};

use parking_lot::Mutex;
use slab::Slab;
use tokio::{sync::Notify, time::Instant};

use crate::InFlight;

#[derive(Debug, Clone, Default)]
pub(crate) struct Ledger(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    book: Mutex<Book>,
    emptied: Notify,
}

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
        let mut book = self.0.book.lock();
        if book.sealed {
            return Err(entry.what);
        }
        Ok(Ticket { ledger: self.clone(), key: book.entries.insert(entry) })
    }

    pub(crate) fn seal(&self) {
        self.0.book.lock().sealed = true;
    }

    pub(crate) async fn idle(&self) {
        self.when_empty(|_| ()).await;
    }

    /// Seals the ledger in the same instant in which it is found empty, so nothing slips between.
    pub(crate) async fn seal_when_idle(&self) {
        self.when_empty(|book| book.sealed = true).await;
    }

    async fn when_empty(&self, then: impl FnOnce(&mut Book)) {
        loop {
            let emptied = self.0.emptied.notified();
            {
                let mut book = self.0.book.lock();
                if book.entries.is_empty() {
                    return then(&mut book);
                }
            }
            emptied.await;
        }
    }

    pub(crate) fn list(&self) -> Vec<InFlight> {
        let describe = |(_, entry): (usize, &Entry)| {
            let mut item = InFlight::new(entry.what.clone(), entry.since.elapsed());
            item.owner = entry.owner.to_string();
            entry.location.into_iter().fold(item, InFlight::at)
        };
        self.0.book.lock().entries.iter().map(describe).collect()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut book = self.ledger.0.book.lock();
        book.entries.remove(self.key);
        if book.entries.is_empty() {
            drop(book);
            self.ledger.0.emptied.notify_waiters();
        }
    }
}
