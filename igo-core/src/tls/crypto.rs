//! Keeps rustls's default crypto provider the same as it would be without igo.
//!
//! rustls picks a default only if exactly one provider is compiled in, and panics otherwise. igo
//! brings `aws_lc_rs` and always names it. So in an app that also has `ring`, another crate's
//! `ClientConfig::builder()` would begin to panic.

use rustls::crypto::CryptoProvider;

/// Makes `ring` the default if the app has it, unless the program has chosen a default already.
#[allow(deprecated, unused_imports)]
pub(crate) fn keep_default_provider() {
    /// Stands in for `rustls::crypto::ring` where no crate has turned that feature on.
    #[allow(dead_code)]
    mod ring {
        pub(super) fn default_provider() -> Option<super::CryptoProvider> {
            None
        }
    }

    // No `cfg` can ask about another crate's features. But if rustls has a module `ring`, this
    // import shadows the one above.
    let provider: Option<CryptoProvider> = {
        use rustls::crypto::*;
        #[allow(clippy::useless_conversion)]
        ring::default_provider().into()
    };
    if let Some(provider) = provider {
        // This fails if the program has chosen a default, which then stays.
        let _ = provider.install_default();
    }
}
