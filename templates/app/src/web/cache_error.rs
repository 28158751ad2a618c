//! The status that each cache error gets.

#![cfg(feature = "cache")]

use super::Error;

impl From<igo_cache::Error> for Error {
    fn from(error: igo_cache::Error) -> Self {
        match error {
            igo_cache::Error::Value { .. } => Self::Internal(error.into()),
            _ => Self::Unavailable(error.into()),
        }
    }
}
