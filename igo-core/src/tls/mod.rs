//! What igo's crates that use rustls have in common.

mod credentials;
mod crypto;
pub mod pem;
mod renewable;
mod validity;

pub use credentials::{Credentials, PemFile, Roots, TlsSources};
pub(crate) use crypto::keep_default_provider;
pub use renewable::Renewable;
