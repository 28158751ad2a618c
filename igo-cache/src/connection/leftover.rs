//! What a borrower's commands leave on a connection, which decides whether it can be reused.

use redis::{Arg, Cmd};

const CHANGES_FOR_GOOD: &[&str] = &[
    "AUTH",
    "CLIENT",
    "HELLO",
    "MONITOR",
    "PSUBSCRIBE",
    "QUIT",
    "RESET",
    "SELECT",
    "SSUBSCRIBE",
    "SUBSCRIBE",
];
const MAY_BLOCK: &[&str] = &[
    "BLMOVE",
    "BLMPOP",
    "BLPOP",
    "BRPOP",
    "BRPOPLPUSH",
    "BZMPOP",
    "BZPOPMAX",
    "BZPOPMIN",
    "WAIT",
    "WAITAOF",
    "XREAD",
    "XREADGROUP",
];

/// What one command does to its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Nothing,
    MayBlock,
    BeginsMulti,
    EndsMulti,
    Watches,
    Unwatches,
    /// It changes the connection's database, user or mode.
    ChangesForGood,
}

impl Effect {
    pub(super) fn of(command: &Cmd) -> Self {
        let Some(Arg::Simple(name)) = command.args_iter().next() else {
            return Self::Nothing;
        };
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        if is("MULTI") {
            Self::BeginsMulti
        } else if is("EXEC") || is("DISCARD") {
            Self::EndsMulti
        } else if is("WATCH") {
            Self::Watches
        } else if is("UNWATCH") {
            Self::Unwatches
        } else if CHANGES_FOR_GOOD.iter().copied().any(is) {
            Self::ChangesForGood
        } else if MAY_BLOCK.iter().copied().any(is) {
            Self::MayBlock
        } else {
            Self::Nothing
        }
    }
}

/// The state that the commands so far may have left on the connection.
#[derive(Debug, Default)]
pub(super) struct Leftover {
    pub(super) unanswered: bool,
    pub(super) watching: bool,
    in_multi: bool,
    /// Whether `MULTI` or `WATCH` was ever used.
    ever_transacted: bool,
    changed_for_good: bool,
}

/// What becomes of a connection that its borrower has dropped.
pub(super) enum Fate {
    Reuse,
    ReuseOnceItAnswers,
    Close,
}

impl Leftover {
    pub(super) fn note(&mut self, effect: Effect) {
        match effect {
            Effect::BeginsMulti => {
                self.in_multi = true;
                self.ever_transacted = true;
            }
            Effect::Watches => {
                self.watching = true;
                self.ever_transacted = true;
            }
            Effect::EndsMulti if self.in_multi => {
                self.in_multi = false;
                self.watching = false;
            }
            Effect::Unwatches if !self.in_multi => self.watching = false,
            Effect::ChangesForGood => self.changed_for_good = true,
            // The server refuses an EXEC outside a MULTI, and only queues an UNWATCH inside one.
            Effect::EndsMulti | Effect::Unwatches => {}
            Effect::Nothing | Effect::MayBlock => {}
        }
    }

    pub(super) fn fate(&self) -> Fate {
        // The unanswered command may be the one that was to end the transaction.
        let may_be_in_transaction =
            self.in_multi || self.watching || (self.unanswered && self.ever_transacted);
        if may_be_in_transaction || self.changed_for_good {
            Fate::Close
        } else if self.unanswered {
            Fate::ReuseOnceItAnswers
        } else {
            Fate::Reuse
        }
    }
}
