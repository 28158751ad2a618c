//! Requests to the app under test.

use igo_core::{
    Result,
    anyhow::{Context, bail},
};
use serde::Serialize;
use ureq::{
    Agent, Body,
    http::{
        HeaderName, HeaderValue, Request, Response,
        header::{ACCEPT, CONTENT_TYPE},
    },
};

use crate::{EventStream, TestApp};

const EVENT_STREAM: &str = "text/event-stream";

/// The client speaks HTTP/1.1 without TLS, and follows no redirect. A reply of any status is `Ok`.
///
/// A target is a path on the main server, such as `/notes`, or a named server and a path, such as
/// `internal:/sync` or `admin:/metrics`.
impl<S> TestApp<S> {
    /// Returns the whole URL of `target`, for [`send`](Self::send) or for another client.
    ///
    /// # Errors
    ///
    /// It fails if the app has no such server.
    pub fn url(&self, target: &str) -> Result<String> {
        let named = if target.starts_with('/') { None } else { target.split_once(':') };
        let (plugin, path) = match named {
            None => ("http".to_owned(), target),
            Some(("admin", path)) => ("admin".to_owned(), path),
            Some((name, path)) => (format!("http_{name}"), path),
        };
        let address = self.handle().local_addr(&plugin);
        let address = address.with_context(|| format!("the app has no server for {target}"))?;
        Ok(format!("http://{address}{path}"))
    }

    /// Sends this header with every later request that has none of its name, also after a
    /// [`restart`](Self::restart). It replaces an earlier default of that name.
    ///
    /// # Errors
    ///
    /// It fails if the name or the value cannot be sent in HTTP.
    pub fn set_default_header(&mut self, name: &str, value: &str) -> Result {
        let name = HeaderName::try_from(name).with_context(|| format!("{name:?} is no header"))?;
        // The value may be a secret, so the error leaves it out.
        let value = HeaderValue::try_from(value)
            .with_context(|| format!("the value of {name} cannot be sent in a header"))?;
        self.default_headers.insert(name, value);
        Ok(())
    }

    /// Stops sending a default header.
    pub fn remove_default_header(&mut self, name: &str) {
        self.default_headers.remove(name);
    }

    /// Sends a GET request.
    ///
    /// # Errors
    ///
    /// It fails if no whole reply arrives.
    pub async fn get(&self, target: &str) -> Result<Response<String>> {
        self.send(Request::get(self.url(target)?).body(String::new())?).await
    }

    /// Sends a POST request with `body` as JSON.
    ///
    /// # Errors
    ///
    /// It fails if no whole reply arrives.
    pub async fn post(&self, target: &str, body: impl Serialize) -> Result<Response<String>> {
        let request = Request::post(self.url(target)?).header(CONTENT_TYPE, "application/json");
        self.send(request.body(serde_json::to_string(&body)?)?).await
    }

    /// Sends any request. Take its URI from [`url`](Self::url).
    ///
    /// # Errors
    ///
    /// It fails if no whole reply arrives.
    pub async fn send(&self, request: Request<String>) -> Result<Response<String>> {
        self.read_whole(self.open(request).await?).await
    }

    /// Sends a GET request for server-sent events, and returns once the reply's head has arrived.
    ///
    /// # Errors
    ///
    /// It fails if the reply is not a successful `text/event-stream`, and then quotes the reply.
    pub async fn events(&self, target: &str) -> Result<EventStream> {
        let request = Request::get(self.url(target)?).header(ACCEPT, EVENT_STREAM);
        self.send_for_events(request.body(String::new())?).await
    }

    /// Like [`events`](Self::events), for any request.
    ///
    /// # Errors
    ///
    /// It fails if the reply is not a successful `text/event-stream`.
    pub async fn send_for_events(&self, request: Request<String>) -> Result<EventStream> {
        let response = self.open(request).await?;
        let status = response.status();
        let kind = response.body().mime_type().unwrap_or("no content type").to_owned();
        if !status.is_success() || !kind.eq_ignore_ascii_case(EVENT_STREAM) {
            let body = self.read_whole(response).await?.into_body();
            bail!("expected an event stream, but the reply is {status} with {kind}: {body}");
        }
        Ok(EventStream::new(response.into_body(), self.runtime().handle().clone()))
    }

    /// Sends `request`, and returns once the reply's head has arrived.
    async fn open(&self, mut request: Request<String>) -> Result<Response<Body>> {
        for (name, value) in &self.default_headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .allow_non_standard_methods(true)
            .proxy(None)
            .build()
            .new_agent();
        Ok(self.runtime().spawn_blocking(move || agent.run(request)).await??)
    }

    async fn read_whole(&self, response: Response<Body>) -> Result<Response<String>> {
        let (head, mut body) = response.into_parts();
        let body = self.runtime().spawn_blocking(move || body.read_to_string()).await??;
        Ok(Response::from_parts(head, body))
    }
}
