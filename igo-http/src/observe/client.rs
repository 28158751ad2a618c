//! The few requests that igo itself sends.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Method, Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use igo_core::{
    Config, Result,
    anyhow::{Context, anyhow, ensure},
};
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};

/// Inside the second that a plugin has for its report.
pub(super) const PATIENCE: Duration = Duration::from_millis(900);

/// A URL from the settings. Any part of it but the host may be a secret.
#[derive(Clone)]
pub(super) struct Receiver {
    uri: Uri,
    authorization: Option<String>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Receiver {
    /// `key` is the setting that `url` came from.
    pub(super) fn new(config: &Config, key: &str, url: &str) -> Result<Self> {
        let (uri, authorization) =
            parse(url).ok_or_else(|| config.invalid(key, "expected an http:// or https:// URL"))?;
        let builder = HttpsConnectorBuilder::new();
        let builder = if uri.scheme_str() == Some("https") {
            let trusting = builder.with_provider_and_native_roots(aws_lc_rs::default_provider());
            trusting.with_context(|| format!("{key} needs the system's root certificates"))?
        } else {
            let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
            let tls = tls.with_safe_default_protocol_versions()?;
            builder.with_tls_config(
                tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth(),
            )
        };
        let connector = builder.https_or_http().enable_http1().build();
        let client =
            Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        Ok(Self { uri, authorization, client })
    }

    /// Sends once, and logs a failure: there is nobody to return it to.
    pub(super) async fn send(
        &self,
        what: &str,
        method: Method,
        kind: &str,
        body: String,
        limit: Duration,
    ) {
        let sending = async {
            let mut request = Request::builder().method(method).uri(&self.uri);
            if let Some(authorization) = &self.authorization {
                request = request.header(AUTHORIZATION, authorization);
            }
            let request = request.header(CONTENT_TYPE, kind).header(USER_AGENT, "igo");
            let status = self.client.request(request.body(body.into())?).await?.status();
            ensure!(status.is_success(), "it answered {status}");
            Ok(())
        };
        let late = |_| Err(anyhow!("no answer within {limit:.1?}"));
        if let Err(error) = tokio::time::timeout(limit, sending).await.unwrap_or_else(late) {
            let host = self.uri.host().unwrap_or_default();
            tracing::warn!(target: "igo", "cannot send {what} to {host}: {error:#}");
        }
    }
}

/// Turns `user:password@` into a Basic authorization, as curl would.
fn parse(url: &str) -> Option<(Uri, Option<String>)> {
    let mut parts = url.trim().parse::<Uri>().ok()?.into_parts();
    parts.scheme.as_ref().filter(|scheme| matches!(scheme.as_str(), "http" | "https"))?;
    let authority = parts.authority.take()?;
    let (credentials, host) = authority.as_str().rsplit_once('@').unzip();
    parts.authority = Some(host.unwrap_or(authority.as_str()).parse().ok()?);
    let authorization = credentials.map(|credentials| {
        let mut decoded: Vec<u8> = percent_decode_str(credentials).collect();
        decoded.extend((!credentials.contains(':')).then_some(b':'));
        format!("Basic {}", BASE64_STANDARD.encode(decoded))
    });
    Some((Uri::from_parts(parts).ok()?, authorization))
}
