//! What igo's crates that use rustls have in common.

mod crypto;
pub mod pem;

pub(crate) use crypto::keep_default_provider;
