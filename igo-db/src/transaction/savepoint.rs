//! A part of a transaction that can fail by itself.

use std::{
    ops::{Deref, DerefMut},
    panic::Location,
};

use super::Transaction;
use crate::{Error, error::Caller};

/// A part of a transaction that can be rolled back without the rest, from
/// [`Transaction::savepoint`]. Dropping it rolls that part back, also after a statement has failed.
///
/// It dereferences to its transaction, so it runs statements and has savepoints in the same way.
///
/// ```no_run
/// # use igo_db::tokio_postgres::error::SqlState;
/// # async fn import(db: igo_db::Db, emails: &[&str]) -> Result<(), igo_db::Error> {
/// let mut tx = db.transaction().await?;
/// for email in emails {
///     let mut part = tx.savepoint().await?;
///     match part.execute("insert into users (email) values ($1)", &[email]).await {
///         Ok(_) => part.release().await?,
///         Err(error) if error.code() == Some(&SqlState::CHECK_VIOLATION) => part.rollback().await?,
///         Err(error) => return Err(error),
///     }
/// }
/// tx.commit().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a savepoint rolls back unless it is released"]
pub struct Savepoint<'a> {
    transaction: &'a mut Transaction,
    /// Taken when the savepoint ends.
    name: Option<String>,
    /// How many commit hooks were there before it.
    earlier_hooks: usize,
}

impl<'a> Savepoint<'a> {
    pub(super) async fn set(tx: &'a mut Transaction, caller: Caller) -> Result<Self, Error> {
        tx.savepoints += 1;
        let name = format!("igo_{}", tx.savepoints);
        tx.command("SAVEPOINT", &format!("SAVEPOINT {name}"), caller).await?;
        let earlier_hooks = tx.commit_hooks.len();
        Ok(Self { transaction: tx, name: Some(name), earlier_hooks })
    }

    /// Keeps this part, which then commits or rolls back with the transaction.
    ///
    /// # Errors
    ///
    /// It fails if a statement of this part has failed. The part is then rolled back.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the part is rolled back, or else the whole transaction fails.
    #[track_caller]
    pub fn release(self) -> impl Future<Output = Result<(), Error>> + Send {
        self.release_for(Location::caller())
    }

    /// Rolls this part back, and waits until that is complete. The transaction can then go on.
    #[track_caller]
    pub fn rollback(mut self) -> impl Future<Output = Result<(), Error>> + Send {
        let caller = Location::caller();
        async move {
            let sql = self.end_in_rollback().expect("it has not ended");
            self.transaction.roll_back_part(&sql, caller).await
        }
    }

    async fn release_for(mut self, caller: Caller) -> Result<(), Error> {
        let sql = format!("RELEASE {}", self.name.as_ref().expect("it has not ended"));
        self.transaction.command("RELEASE", &sql, caller).await?;
        self.name.take();
        Ok(())
    }

    /// Returns the command that rolls this part back, unless it has ended.
    fn end_in_rollback(&mut self) -> Option<String> {
        let name = self.name.take()?;
        self.transaction.commit_hooks.truncate(self.earlier_hooks);
        Some(format!("ROLLBACK TO {name}; RELEASE {name}"))
    }
}

impl Drop for Savepoint<'_> {
    fn drop(&mut self) {
        if let Some(sql) = self.end_in_rollback() {
            self.transaction.roll_back_part_without_waiting(&sql);
        }
    }
}

impl Deref for Savepoint<'_> {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        self.transaction
    }
}

impl DerefMut for Savepoint<'_> {
    fn deref_mut(&mut self) -> &mut Transaction {
        self.transaction
    }
}
