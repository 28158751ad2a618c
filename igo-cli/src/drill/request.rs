//! The requests that the clients send.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Args;
use http_body_util::Full;
use hyper::{
    HeaderMap, Method,
    header::{CONTENT_TYPE, HeaderName},
    http::uri::PathAndQuery,
};
use serde::de::IgnoredAny;

pub(super) type Request = hyper::Request<Full<Bytes>>;

const MAX_BODY: u64 = 16 << 20;

#[derive(Args)]
pub(super) struct Requests {
    /// What to ask for. Repeat it, and each client takes them in turn
    #[arg(long = "path", default_value = "/", value_name = "[METHOD] PATH [BODY]")]
    paths: Vec<String>,
    /// The method of a --path that names none [default: GET, or POST with a body]
    #[arg(long, short = 'X')]
    method: Option<String>,
    /// A header for every request
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The body of a --path that has none. A body of @FILE is read from that file, 16 MiB at most
    #[arg(long, short = 'd')]
    body: Option<String>,
}

impl Requests {
    pub(super) fn resolve(&self) -> Result<Vec<Request>> {
        let mut headers = HeaderMap::new();
        // The message leaves the header out, since it may be a token.
        for (header, number) in self.headers.iter().zip(1..) {
            let parsed = header.split_once(':').and_then(|(name, value)| {
                Some((name.parse::<HeaderName>().ok()?, value.trim().parse().ok()?))
            });
            let (name, value) =
                parsed.with_context(|| format!("--header number {number} is not NAME: VALUE"))?;
            headers.append(name, value);
        }
        self.paths.iter().map(|path| self.one(path.trim(), headers.clone())).collect()
    }

    fn one(&self, text: &str, mut headers: HeaderMap) -> Result<Request> {
        let (method, rest) = match text.split_once(' ') {
            Some((method, rest)) if !method.starts_with('/') => (Some(method), rest.trim_start()),
            _ => (self.method.as_deref(), text),
        };
        let (path, body) = rest.split_once(' ').unzip();
        let body = body.or(self.body.as_deref());
        let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
        let body = body.map(read_body).transpose()?.unwrap_or_default();
        if body.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(&body).is_ok() {
            headers.entry(CONTENT_TYPE).or_insert("application/json".parse()?);
        }

        let mut request = probe(path.unwrap_or(rest))?;
        let parsed = method.parse::<Method>();
        *request.method_mut() = parsed.with_context(|| format!("{method:?} is no method"))?;
        *request.headers_mut() = headers;
        *request.body_mut() = Full::new(body);
        Ok(request)
    }
}

/// A plain GET.
pub(super) fn probe(path: &str) -> Result<Request> {
    let path = if path.is_empty() { "/" } else { path };
    ensure!(
        path.starts_with('/'),
        "a path begins with /, as in /orders: the drill only talks to the server that it starts"
    );
    let path: PathAndQuery = path.parse().context("a path has a character that needs escaping")?;
    Ok(hyper::Request::get(path).body(Full::default())?)
}

fn read_body(body: &str) -> Result<Bytes> {
    let Some(path) = body.strip_prefix('@') else { return Ok(body.to_owned().into()) };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BODY + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read the body from {path}"))?;
    ensure!(length as u64 <= MAX_BODY, "the body in {path} is larger than 16 MiB");
    Ok(bytes.into())
}
