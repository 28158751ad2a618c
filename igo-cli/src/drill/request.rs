//! The requests that the clients send.

use std::{fs::File, io::Read};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Args;
use http_body_util::Full;
use hyper::{
    HeaderMap, Method,
    header::{self, CONTENT_TYPE, HeaderName, HeaderValue},
    http::uri::PathAndQuery,
};
use serde::de::IgnoredAny;

const MAX_BODY: u64 = 16 << 20;
/// In a path or a body, this stands for a number that no other request has.
const COUNTER: &str = "{n}";

#[derive(Args)]
pub(super) struct Requests {
    #[arg(long = "path", value_name = "[METHOD] PATH [BODY]", help = path_help())]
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
    /// A gRPC method to call, with the encoded message in FILE or else an empty one
    #[arg(long, value_name = "/SERVICE/METHOD [@FILE]")]
    grpc: Vec<String>,
    /// An event stream to listen to
    #[arg(long, value_name = "PATH")]
    events: Vec<String>,
    /// A WebSocket to keep open
    #[arg(long, value_name = "PATH")]
    websocket: Vec<String>,
}

fn path_help() -> String {
    // clap would turn an unstyled `{n}` into a line break.
    let bold = anstyle::Style::new().bold();
    format!(
        "A request to send [default: /]. If repeated, each client sends them in turn. \
         {{{bold}n{bold:#}}} is replaced by a unique number. NAME:PATH selects a named server, here \
         and in the options below"
    )
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    Grpc,
    Events,
    WebSocket,
}

#[derive(Clone)]
pub(super) struct Request {
    /// The name of the server to send it to, which is empty for the main server.
    pub(super) server: String,
    pub(super) kind: Kind,
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
    counts_in_body: bool,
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
        let plain = self.paths.iter().map(|text| self.plain(text.trim()));
        let calls = self.grpc.iter().map(|text| grpc(text.trim()));
        let events = self.events.iter().map(|path| Request::new(Kind::Events, path));
        let sockets = self.websocket.iter().map(|path| Request::new(Kind::WebSocket, path));
        let mut all: Vec<_> =
            plain.chain(calls).chain(events).chain(sockets).collect::<Result<_>>()?;
        if all.is_empty() {
            all.push(self.plain("/")?);
        }
        for request in &mut all {
            request.headers.extend(headers.clone());
        }
        Ok(all)
    }

    fn plain(&self, text: &str) -> Result<Request> {
        let (method, rest) = match text.split_once(' ') {
            Some((method, rest)) if !method.contains('/') => (Some(method), rest.trim_start()),
            _ => (self.method.as_deref(), text),
        };
        let (path, body) = rest.split_once(' ').unzip();
        let body = body.or(self.body.as_deref());
        let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();

        let mut request = Request::new(Kind::Plain, path.unwrap_or(rest))?;
        request.method = method.parse().with_context(|| format!("{method:?} is no method"))?;
        request.body = body.map(read_body).transpose()?.unwrap_or_default();
        request.counts_in_body =
            str::from_utf8(&request.body).is_ok_and(|body| body.contains(COUNTER));
        let body = request.body(0);
        if body.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(&body).is_ok() {
            request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        Ok(request)
    }
}

fn grpc(text: &str) -> Result<Request> {
    let (path, file) = text.split_once(' ').unzip();
    ensure!(file.is_none_or(|file| file.starts_with('@')), "--grpc takes its message as @FILE");
    let message = file.map(read_body).transpose()?.unwrap_or_default();
    // A message follows a flag that says it is not compressed, and its length.
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into();
    Ok(Request { method: Method::POST, body, ..Request::new(Kind::Grpc, path.unwrap_or(text))? })
}

impl Request {
    /// Creates a GET request from `PATH` or `NAME:PATH`.
    pub(super) fn new(kind: Kind, text: &str) -> Result<Self> {
        let is_name = |name: &str| name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
        let named =
            text.split_once(':').filter(|(name, path)| is_name(name) && !path.starts_with("//"));
        let (server, path) = named.unwrap_or(("", if text.is_empty() { "/" } else { text }));
        ensure!(
            path.starts_with('/'),
            "a path begins with /, as in /orders: the drill only talks to the server that it starts"
        );
        let parsed = path.replace(COUNTER, "0").parse::<PathAndQuery>();
        parsed.context("a path has a character that needs escaping")?;
        let fields: &[_] = match kind {
            Kind::Plain => &[],
            Kind::Grpc => &[(CONTENT_TYPE, "application/grpc"), (header::TE, "trailers")],
            Kind::Events => &[(header::ACCEPT, "text/event-stream")],
            Kind::WebSocket => &[
                (header::CONNECTION, "upgrade"),
                (header::UPGRADE, "websocket"),
                (header::SEC_WEBSOCKET_VERSION, "13"),
                (header::SEC_WEBSOCKET_KEY, "dGhlIGRyaWxsIG9mIGlnbw=="),
            ],
        };
        let headers =
            fields.iter().map(|(name, value)| (name.clone(), HeaderValue::from_static(value)));
        Ok(Self {
            server: server.into(),
            kind,
            method: Method::GET,
            path: path.into(),
            headers: headers.collect(),
            body: Bytes::new(),
            counts_in_body: false,
        })
    }

    /// Whether it stays open until the server ends it, and so needs clients of its own.
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Events | Kind::WebSocket)
    }

    /// Returns the path without the query, which may hold a token.
    pub(super) fn path(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    pub(super) fn name(&self) -> String {
        let colon = if self.server.is_empty() { "" } else { ":" };
        format!("{} {}{colon}{}", self.method, self.server, self.path())
    }

    /// Builds the request. `origin` is the scheme and authority for HTTP/2, and empty for HTTP/1.
    pub(super) fn build(&self, origin: &str, number: u64) -> hyper::Request<Full<Bytes>> {
        let mut request = hyper::Request::new(Full::new(self.body(number)));
        let uri = format!("{origin}{}", self.path.replace(COUNTER, &number.to_string()));
        *request.uri_mut() = uri.parse().expect("it was checked with another number");
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }

    fn body(&self, number: u64) -> Bytes {
        if self.counts_in_body {
            String::from_utf8_lossy(&self.body).replace(COUNTER, &number.to_string()).into()
        } else {
            self.body.clone()
        }
    }
}

fn read_body(body: &str) -> Result<Bytes> {
    let Some(path) = body.strip_prefix('@') else { return Ok(body.to_owned().into()) };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BODY + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read the body from {path}"))?;
    ensure!(length as u64 <= MAX_BODY, "the body in {path} is larger than 16 MiB");
    Ok(bytes.into())
}
