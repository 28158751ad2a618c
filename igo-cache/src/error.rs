//! The errors that a cache operation can return.

use igo_core::pool;

/// Why a cache operation failed. The `pool` fields hold the pool's label, such as `Cache 'main'`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// The pool has closed, and will never connect again.
    #[error("{}", pool::Error::Closed { pool: pool.clone() })]
    Closed { pool: String },
    /// No connection was free or could be made, or the server did not answer in time.
    #[error("{}", pool::Error::Unavailable { pool: pool.clone(), reason: reason.clone() })]
    Unavailable { pool: String, reason: String },
    /// The value cannot be written as JSON, or the stored one is not of the type asked for.
    /// The message leaves out `cause`, which may quote the value.
    #[error("a cached value does not fit the type {type_name} as JSON")]
    Value { type_name: &'static str, cause: serde_json::Error },
    /// The server refused the command, or the connection broke.
    #[error("{0}")]
    Redis(redis::RedisError),
}

impl Error {
    pub(crate) fn value<T: ?Sized>(cause: serde_json::Error) -> Self {
        Self::Value { type_name: std::any::type_name::<T>(), cause }
    }
}

impl From<pool::Error> for Error {
    fn from(error: pool::Error) -> Self {
        match error {
            pool::Error::Closed { pool } => Self::Closed { pool },
            pool::Error::Unavailable { pool, reason } => Self::Unavailable { pool, reason },
        }
    }
}

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        Self::Redis(error)
    }
}
