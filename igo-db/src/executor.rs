//! What a [`Db`] and a [`Transaction`] have in common.

use futures_util::FutureExt;
use tokio_postgres::Row;

use crate::{
    Db, Error, Params, Savepoint, Transaction,
    error::{at_most_one, exactly_one},
};

/// A `&Db`, a `&mut Transaction` or a `&mut Savepoint`, so that one function can run its statements
/// on any of them.
///
/// ```no_run
/// use igo_db::{Db, Error, Executor};
///
/// async fn add_user(mut db: impl Executor, name: &str) -> Result<u64, Error> {
///     db.execute("insert into users (name) values ($1)", &[&name]).await
/// }
///
/// # async fn both(db: Db) -> Result<(), Error> {
/// add_user(&db, "alone").await?;
/// let mut tx = db.transaction().await?;
/// add_user(&mut tx, "in a transaction").await?;
/// tx.commit().await
/// # }
/// ```
///
/// To pass an executor to another function and still use it afterwards, pass `&mut db`. Only igo
/// implements this trait.
pub trait Executor: sealed::Sealed + Send {
    /// Runs one statement and returns its rows.
    #[track_caller]
    fn query(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + Send;

    /// Runs one statement and returns the number of rows that it changed.
    #[track_caller]
    fn execute(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<u64, Error>> + Send;

    /// Runs one statement that returns exactly one row.
    #[track_caller]
    fn query_one(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Row, Error>> + Send {
        self.query(sql, params).map(|rows| exactly_one(rows?))
    }

    /// Runs one statement that returns one row or none.
    #[track_caller]
    fn query_opt(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> impl Future<Output = Result<Option<Row>, Error>> + Send {
        self.query(sql, params).map(|rows| at_most_one(rows?))
    }
}

/// Calls `hook` once the statements that `db` has run so far are committed, and never if they are
/// rolled back. For a [`Db`] that is now.
pub fn on_commit(db: &mut impl Executor, hook: impl FnOnce() + Send + Sync + 'static) {
    db.on_commit(hook);
}

mod sealed {
    pub trait Sealed {
        /// Outside a transaction, each statement has committed already.
        fn on_commit(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
            hook();
        }
    }
}

impl sealed::Sealed for &Db {}

impl sealed::Sealed for Transaction {
    fn on_commit(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
        self.commit_hooks.add_call(hook);
    }
}

impl sealed::Sealed for Savepoint<'_> {
    fn on_commit(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
        self.commit_hooks.add_call(hook);
    }
}

impl<E: Executor> sealed::Sealed for &mut E {
    fn on_commit(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
        E::on_commit(self, hook);
    }
}

/// Implements the trait for `$executor` with the methods of `$target`.
macro_rules! delegate {
    ($executor:ty => $target:ty $(, where $inner:ident)?) => {
        impl$(<$inner: Executor>)? Executor for $executor {
            fn query(
                &mut self,
                sql: &str,
                params: Params<'_>,
            ) -> impl Future<Output = Result<Vec<Row>, Error>> + Send {
                <$target>::query(self, sql, params)
            }

            fn execute(
                &mut self,
                sql: &str,
                params: Params<'_>,
            ) -> impl Future<Output = Result<u64, Error>> + Send {
                <$target>::execute(self, sql, params)
            }
        }
    };
}

delegate!(&Db => Db);
delegate!(Transaction => Transaction);
delegate!(Savepoint<'_> => Transaction);
delegate!(&mut E => E, where E);
