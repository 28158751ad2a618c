//! igo beside a crate that has turned on rustls's other provider, `ring`, as these tests have.

use rustls::{ClientConfig, RootCertStore};

use crate::embedded::{Embedded, settings};

#[test]
#[allow(deprecated, reason = "other crates still call these")]
fn another_crate_can_build_a_tls_client_without_naming_a_provider() {
    let build = || ClientConfig::builder().with_root_certificates(RootCertStore::empty());
    let started = Embedded::try_start(settings(), async |_| Ok(build().with_no_client_auth()));
    let client = started.map(|app| app.state).unwrap();
    let groups = |provider: &rustls::crypto::CryptoProvider| format!("{:?}", provider.kx_groups);
    assert_eq!(groups(client.crypto_provider()), groups(&rustls::crypto::ring::default_provider()));
}
