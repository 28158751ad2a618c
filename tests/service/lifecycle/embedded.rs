//! An app inside somebody else's program, beside crates that have chosen rustls's `ring`.

use igo_core::App;
use igo_http::{Http, axum::Router, metrics};
use rustls::{ClientConfig, RootCertStore};
use tracing::subscriber::NoSubscriber;

use crate::fixtures::{Embedded, settings};

#[test]
fn an_embedded_app_installs_no_subscriber_and_no_recorder() {
    let assemble = async |app: &mut App| Http::serve(app, Router::new());
    let served = Embedded::try_start(settings().set("admin.port", 0), assemble).unwrap();
    served.expect_clean();
    assert!(tracing::dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>()));
    assert!(metrics::set_global_recorder(metrics::NoopRecorder).is_ok());
}

#[test]
#[allow(deprecated, reason = "other crates still call these")]
fn another_crate_can_build_a_tls_client_without_naming_a_provider() {
    let build = || ClientConfig::builder().with_root_certificates(RootCertStore::empty());
    let started = Embedded::try_start(settings(), async |_| Ok(build().with_no_client_auth()));
    let client = started.map(|app| app.state).unwrap();
    let groups = |provider: &rustls::crypto::CryptoProvider| format!("{:?}", provider.kx_groups);
    assert_eq!(groups(client.crypto_provider()), groups(&rustls::crypto::ring::default_provider()));
}
