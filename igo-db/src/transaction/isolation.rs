//! The isolation levels of a transaction.

/// How much a transaction sees of the others that run beside it.
///
/// At the two stricter levels, any statement or the commit can fail with an error for which
/// [`is_transaction_conflict`](crate::Error::is_transaction_conflict) is true. Then run the whole
/// transaction again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Each statement sees what was committed before it began. This is PostgreSQL's default.
    ReadCommitted,
    /// Every statement sees what was committed before the first one began.
    RepeatableRead,
    /// The serializable transactions that commit have the effect of running one after the other.
    Serializable,
}
