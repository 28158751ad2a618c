//! What igo's own crates share, and no plugin needs. It may change in any release.

#[cfg(feature = "pool")]
pub use crate::pool::{
    internals::PoolInternals,
    options::read_pool_section,
    pooled::discard,
    silence::{KEEPALIVE, SILENCE, give_up_on_silence},
};
#[cfg(feature = "tls")]
pub use crate::tls::{Credentials, PemFile, Renewable, Roots, TlsSources, pem};
pub use crate::{
    app::{Sandbox, Store, local_server, override_setting, sandbox},
    config::{
        log_filter::log_filter,
        parts::{section_inheriting, section_without},
        value_files::with_value_from_file,
    },
    process::{log_trace_ids, uses_own_log},
    work::stop_early,
};

/// The declarations of igo's own settings.
pub mod declared {
    pub use crate::config::declared::{Setting, parse, verify};
}
