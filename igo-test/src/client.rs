//! Requests to the app under test.

use igo_core::{Result, anyhow::Context};
use serde::Serialize;
use ureq::{
    Agent,
    http::{Request, Response, header::CONTENT_TYPE},
};

use crate::TestApp;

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
        let exchange = move || {
            let agent = Agent::config_builder()
                .http_status_as_error(false)
                .max_redirects(0)
                .allow_non_standard_methods(true)
                .proxy(None)
                .build()
                .new_agent();
            let (head, mut body) = agent.run(request)?.into_parts();
            Ok(Response::from_parts(head, body.read_to_string()?))
        };
        self.runtime().spawn_blocking(exchange).await?
    }
}
