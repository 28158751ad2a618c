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
            // The transaction has lost to another one, and may succeed if it is sent again.
            Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                Self::Unavailable(error.into())
            }
            _ => Self::Internal(error.into()),
        }
    }
}
