//! The HTTP client for the requests that igo itself sends. It follows no redirect and uses no
//! proxy.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, Uri,
    header::{AUTHORIZATION, HeaderValue, USER_AGENT},
    http::uri::Authority,
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use igo_core::{
    __private::{Credentials, PemFile, Renewable, Roots, TlsSources},
    Result,
    anyhow::{Context, bail, ensure},
};
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout_at};

/// The timeout for a request at the end of a shutdown. It fits within the second that a plugin has
/// for `report`.
pub(crate) const FINAL_REQUEST_TIMEOUT: Duration = Duration::from_millis(900);
/// How much of a reply's body is read.
const MAX_REPLY_BYTES: usize = 64 << 10;

/// A URL from the settings. Any part of it but the host may be a secret.
#[derive(Clone)]
pub(crate) struct Url {
    pub(crate) uri: Uri,
    authorization: Option<HeaderValue>,
}

/// PEM files for `https`. By default the system's root certificates are trusted, and no client
/// certificate is sent.
#[derive(Default)]
pub(crate) struct TlsFiles {
    pub(crate) roots: Option<PemFile>,
    pub(crate) certificate_and_key: Option<(PemFile, PemFile)>,
}

/// A server that igo sends to, such as a collector.
#[derive(Clone)]
pub(crate) struct Receiver {
    url: Url,
    client: Renewable<HttpClient>,
}

type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

impl Url {
    /// Parses a URL, and turns `user:password@` into Basic authorization, as curl does. Errors
    /// never quote `text`, since it may contain a secret.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        const EXPECTED: &str = "expected an http:// or https:// URL";
        let mut parts = text.trim().parse::<Uri>().ok().context(EXPECTED)?.into_parts();
        let scheme = parts.scheme.as_ref().map(|scheme| scheme.as_str());
        ensure!(matches!(scheme, Some("http" | "https")), EXPECTED);
        let authority = parts.authority.take().context(EXPECTED)?;
        let (credentials, address) = match authority.as_str().rsplit_once('@') {
            Some((credentials, address)) => (Some(credentials), address),
            None => (None, authority.as_str()),
        };
        let address: Authority = address.parse()?;
        ensure!(!address.host().is_empty(), EXPECTED);
        // hyper would fall back to the scheme's default port if it could not parse this one.
        let has_port = address.as_str().len() > address.host().len() + 1;
        ensure!(!has_port || address.port_u16().is_some(), "its port must be from 0 to 65535");

        parts.authority = Some(address);
        let authorization = credentials.map(basic_authorization).transpose()?;
        Ok(Self { uri: Uri::from_parts(parts)?, authorization })
    }

    /// Replaces the path, and keeps the query.
    #[cfg(any(feature = "metrics", feature = "otel"))]
    pub(crate) fn with_path(self, path: &str) -> Result<Self> {
        let query = self.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut parts = self.uri.into_parts();
        parts.path_and_query = Some(format!("{path}{query}").parse()?);
        Ok(Self { uri: Uri::from_parts(parts)?, ..self })
    }
}

fn basic_authorization(credentials: &str) -> Result<HeaderValue> {
    let mut decoded: Vec<u8> = percent_decode_str(credentials).collect();
    // A user without a password has an empty one.
    if !credentials.contains(':') {
        decoded.push(b':');
    }
    Ok(format!("Basic {}", BASE64_STANDARD.encode(decoded)).try_into()?)
}

/// The client keeps no connection, so each request shows the certificate that is current.
fn client(credentials: Credentials) -> Result<HttpClient> {
    let connector = HttpsConnectorBuilder::new().with_tls_config(credentials.client()?);
    let connector = connector.https_or_http().enable_http1().build();
    Ok(Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector))
}

impl Receiver {
    pub(crate) fn new(url: Url, files: TlsFiles) -> Result<Self> {
        let roots = match (url.uri.scheme_str(), files.roots) {
            (Some("https"), Some(file)) => Roots::File(file),
            (Some("https"), None) => Roots::System,
            _ => Roots::None,
        };
        let sources = TlsSources { roots, identity: files.certificate_and_key };
        Ok(Self { url, client: Renewable::open(sources, client)? })
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn path(&self) -> &str {
        self.url.uri.path()
    }

    /// Sends `request` to this receiver's URL, without retries. The returned body is empty if the
    /// real one is too long or does not arrive within `limit`.
    pub(crate) async fn send(
        &self,
        mut request: Request<Bytes>,
        limit: Duration,
    ) -> Result<Response<Bytes>> {
        *request.uri_mut() = self.url.uri.clone();
        let headers = request.headers_mut();
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("igo"));
        if let Some(authorization) = &self.url.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }

        let deadline = Instant::now() + limit;
        let sending = self.client.refreshed().request(request.map(Full::new));
        let Ok(response) = timeout_at(deadline, sending).await else {
            bail!("no answer within {limit:.1?}");
        };
        let (head, body) = response?.into_parts();
        let body = match timeout_at(deadline, Limited::new(body, MAX_REPLY_BYTES).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            _ => Bytes::new(),
        };
        Ok(Response::from_parts(head, body))
    }

    /// Logs a failure to send `what`, since no caller could handle the error.
    pub(crate) fn log_failure(&self, what: &str, outcome: Result) {
        if let Err(error) = outcome {
            let host = self.url.uri.host().unwrap_or_default();
            tracing::warn!(target: "igo", "cannot send {what} to {host}: {error:#}");
        }
    }
}

/// Fails unless the reply is a success.
pub(crate) fn ensure_success(reply: &Response<Bytes>) -> Result {
    match reply.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => {
            bail!("it answered {status}, and igo follows no redirect")
        }
        status => bail!("it answered {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_port_is_not_taken_for_80() {
        for port in ["90911", "9o91", "-1"] {
            let error = Url::parse(&format!("http://ann:hush@gateway:{port}/")).err().unwrap();
            assert!(!format!("{error:#}").contains("hush"));
        }
        for (url, port) in [("http://[::1]:9091", Some(9091)), ("https://a:b@[::1]/", None)] {
            assert_eq!(Url::parse(url).unwrap().uri.port_u16(), port);
        }
    }
}
