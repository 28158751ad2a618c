//! The status that each database error gets.

#![cfg(feature = "db")]

use igo_db::Error::{Closed, TimedOut, Unavailable};
use igo_db::tokio_postgres::error::SqlState;

use super::Error;

impl From<igo_db::Error> for Error {
    fn from(error: igo_db::Error) -> Self {
        if let Closed { .. } | Unavailable { .. } | TimedOut { .. } = error {
            return Self::Unavailable(error.into());
        }
        match error.code() {
            Some(&SqlState::FOREIGN_KEY_VIOLATION) => Self::ForeignKey,
            Some(&SqlState::UNIQUE_VIOLATION | &SqlState::RESTRICT_VIOLATION) => {
                Self::Conflict("it conflicts with a record".into())
            }
            Some(
                &SqlState::CHECK_VIOLATION
                | &SqlState::CHARACTER_NOT_IN_REPERTOIRE
                | &SqlState::NUMERIC_VALUE_OUT_OF_RANGE
                | &SqlState::STRING_DATA_RIGHT_TRUNCATION,
            ) => Self::Invalid("a value is not allowed".into()),
            Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                Self::TransactionConflict
            }
            _ => Self::Internal(error.into()),
        }
    }
}

#[cfg(feature = "jobs")]
impl From<igo_jobs::EnqueueError> for Error {
    fn from(error: igo_jobs::EnqueueError) -> Self {
        match error {
            igo_jobs::EnqueueError::Db(error) => error.into(),
            refused => Self::Internal(refused.into()),
        }
    }
}
