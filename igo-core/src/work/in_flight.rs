//! Descriptions of unfinished work, for the log and the report.

use std::{cmp::Reverse, fmt, panic::Location, time::Duration};

use serde::Serialize;

use crate::config::millis;

/// One unfinished item: a request, a task, a borrowed connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct InFlight {
    /// The plugin or tracker that holds it. The app fills this in.
    pub owner: String,
    /// What it is, such as `GET /orders`.
    pub what: String,
    /// How long ago it began.
    #[serde(rename = "age_ms", serialize_with = "millis")]
    pub age: Duration,
    /// The source line that began it, as `file:line`.
    pub location: Option<String>,
}

impl InFlight {
    /// Describes an item. `what` goes to the log, so keep secrets out of it.
    pub fn new(what: impl Into<String>, age: Duration) -> Self {
        Self { owner: String::new(), what: what.into(), age, location: None }
    }

    /// Adds the source line that began it.
    #[must_use]
    pub fn at(mut self, location: &Location<'_>) -> Self {
        self.location = Some(format!("{}:{}", location.file(), location.line()));
        self
    }
}

impl fmt::Display for InFlight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, for {:.1?}", self.owner, self.what, self.age)?;
        if let Some(location) = &self.location {
            write!(f, ", from {location}")?;
        }
        Ok(())
    }
}

/// What a shutdown is waiting for at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Blockers {
    /// How many items are unfinished.
    pub total: usize,
    /// The oldest ten at most, oldest first.
    pub oldest: Vec<InFlight>,
}

impl Blockers {
    const NAMED: usize = 10;

    pub(crate) fn among(mut items: Vec<InFlight>) -> Self {
        let total = items.len();
        items.sort_by_key(|item| Reverse(item.age));
        items.truncate(Self::NAMED);
        Self { total, oldest: items }
    }
}
