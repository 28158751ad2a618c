//! Whether a statement only reads, and so leaves nothing behind in its transaction.
//!
//! The answer errs on the side of no, which only costs speed. It takes operators, casts and
//! aggregates to have no effects, and holds for as long as the statement is cached.

use tokio_postgres::{Client, Error, types::Type};

use crate::sql::{Name, names};

/// The words of a write or a row lock, and those that read the transaction's start time.
const EFFECTS: [&str; 11] = [
    "insert",
    "update",
    "delete",
    "merge",
    "into",
    "share",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
];

/// A view, a foreign table or a policy could hide any effect. So could a function that is not
/// immutable, and a user's function can be called like a column. Names are compared in every schema.
const QUESTION: &str = "
    select not exists (select from pg_catalog.pg_class
                       where relname = any($1::name[])
                         and (relkind in ('v', 'f') or relrowsecurity))
       and not exists (select from pg_catalog.pg_proc
                       where provolatile <> 'i'
                         and (proname = any($2::name[])
                              or proname = any($1::name[])
                                 and pronamespace <> 'pg_catalog'::regnamespace)),
           pg_catalog.current_setting('default_transaction_isolation') = 'read committed'";

/// What the server has said.
pub(super) struct Verdict {
    pub(super) only_reads: bool,
    pub(super) is_read_committed_by_default: bool,
}

/// Returns `None` without asking the server if the statement's words already show an effect.
pub(super) async fn examine(client: &Client, sql: &str) -> Result<Option<Verdict>, Error> {
    let Some(names) = names(sql) else { return Ok(None) };
    if names.iter().any(|name| EFFECTS.contains(&name.text.as_str())) {
        return Ok(None);
    }
    let (called, others): (Vec<Name>, Vec<Name>) =
        names.into_iter().partition(|name| name.is_called);
    let functions: Vec<_> = called.into_iter().map(|name| name.text).collect();
    let others: Vec<_> = others.into_iter().map(|name| name.text).collect();
    let row = client
        .query_typed_one(QUESTION, &[(&others, Type::TEXT_ARRAY), (&functions, Type::TEXT_ARRAY)])
        .await?;
    Ok(Some(Verdict { only_reads: row.get(0), is_read_committed_by_default: row.get(1) }))
}
