//! What a statement leaves behind in its transaction.
//!
//! The answer errs on the side of more, which only costs speed. It takes operators, casts and
//! aggregates to have no effects, and holds for as long as the statement is cached.

use tokio_postgres::{Client, Error, types::Type};

use crate::sql::{Name, names};

/// The words of a write, and those that read the transaction's start time.
const EFFECTS: [&str; 10] = [
    "insert",
    "update",
    "delete",
    "merge",
    "into",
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effects {
    /// It only reads.
    None,
    /// It only reads and locks rows.
    RowLocks,
    Any,
}

/// What the server has said.
pub(super) struct Verdict {
    pub(super) effects: Effects,
    pub(super) is_read_committed_by_default: bool,
}

/// Returns `None` without asking the server if the statement's words already show any effect.
pub(super) async fn examine(client: &Client, sql: &str) -> Result<Option<Verdict>, Error> {
    let Some(names) = names(sql) else { return Ok(None) };
    let by_words = effects_of_words(&names);
    if by_words == Effects::Any {
        return Ok(None);
    }
    let (called, others): (Vec<Name>, Vec<Name>) =
        names.into_iter().partition(|name| name.is_called);
    let functions: Vec<_> = called.into_iter().map(|name| name.text).collect();
    let others: Vec<_> = others.into_iter().map(|name| name.text).collect();
    let row = client
        .query_typed_one(QUESTION, &[(&others, Type::TEXT_ARRAY), (&functions, Type::TEXT_ARRAY)])
        .await?;
    let hides_nothing: bool = row.get(0);
    let effects = if hides_nothing { by_words } else { Effects::Any };
    Ok(Some(Verdict { effects, is_read_committed_by_default: row.get(1) }))
}

fn effects_of_words(names: &[Name]) -> Effects {
    let mut effects = Effects::None;
    for (index, name) in names.iter().enumerate() {
        let follows = |words: &[&str]| {
            let before = names[..index].iter().rev().map(|name| name.text.as_str());
            before.take(words.len()).eq(words.iter().rev().copied())
        };
        let is_lock =
            follows(&["for"]) || follows(&["for", "key"]) || follows(&["for", "no", "key"]);
        match name.text.as_str() {
            "update" | "share" if is_lock => effects = Effects::RowLocks,
            word if EFFECTS.contains(&word) => return Effects::Any,
            _ => {}
        }
    }
    effects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locking_clause_is_no_write() {
        for (sql, expected) in [
            ("select 'update' from t", Effects::None),
            ("select 1 from t for update", Effects::RowLocks),
            ("select 1 from t FOR NO KEY UPDATE skip locked", Effects::RowLocks),
            ("select 1 from t for key share", Effects::RowLocks),
            ("with l as (select 1 from t for share) update t set n = 1", Effects::Any),
            ("with l as (select key) update t set n = 1", Effects::Any),
        ] {
            assert_eq!(effects_of_words(&names(sql).unwrap()), expected, "{sql}");
        }
    }
}
