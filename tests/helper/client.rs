//! `TestApp`'s default headers and event streams.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse,
        sse::{Event, Sse},
    },
    routing::any,
};
use futures_util::stream;
use igo_core::{App, Result};
use igo_http::Http;
use igo_test::{TestApp, http::Request};
use igo_tests::assert_has;
use tokio::{
    sync::{Mutex, mpsc},
    time::timeout,
};

type Feed = mpsc::UnboundedSender<Event>;
/// The first request for events takes the receiver.
type Source = Arc<Mutex<Option<mpsc::UnboundedReceiver<Event>>>>;

async fn assemble(app: &mut App) -> Result<Feed> {
    let (feed, source) = mpsc::unbounded_channel();
    let routes = Router::new().route("/key", any(key)).route("/events", any(events));
    Http::serve(app, routes.with_state(Arc::new(Mutex::new(Some(source)))))?;
    Ok(feed)
}

async fn key(headers: HeaderMap) -> String {
    let keys: Vec<_> = headers.get_all("x-key").iter().flat_map(|key| key.to_str()).collect();
    keys.join(",")
}

async fn events(State(source): State<Source>, headers: HeaderMap) -> impl IntoResponse {
    if !headers.contains_key("x-key") {
        return Err((StatusCode::UNAUTHORIZED, "no key"));
    }
    let mut source = source.lock().await.take().unwrap();
    Ok(Sse::new(stream::poll_fn(move |cx| {
        source.poll_recv(cx).map(|event| event.map(Ok::<_, Infallible>))
    })))
}

async fn start_with_key() -> Result<TestApp<Feed>> {
    let mut app = TestApp::start(assemble).await?;
    app.set_default_header("X-Key", "default")?;
    Ok(app)
}

#[tokio::test]
async fn a_default_header_is_sent_until_it_is_removed() -> Result {
    let app = start_with_key().await?;
    assert_eq!(app.get("/key").await?.body(), "default");
    assert_eq!(app.post("/key", 1).await?.body(), "default");
    let mut app = app.restart(assemble).await?;
    assert_eq!(app.get("/key").await?.body(), "default");
    app.remove_default_header("x-key");
    assert_eq!(app.get("/key").await?.body(), "");
    Ok(())
}

#[tokio::test]
async fn a_requests_own_header_wins() -> Result {
    let app = start_with_key().await?;
    let request = Request::put(app.url("/key")?).header("x-key", "own").body(String::new())?;
    assert_eq!(app.send(request).await?.body(), "own");
    Ok(())
}

#[tokio::test]
async fn a_bad_header_is_refused_without_its_value() -> Result {
    let error = start_with_key().await?.set_default_header("x-key", "hush\n").unwrap_err();
    let error = format!("{error:#}");
    assert!(error.contains("x-key") && !error.contains("hush"), "{error}");
    Ok(())
}

#[tokio::test]
async fn events_arrive_one_by_one_until_the_drain_ends_their_stream() -> Result {
    let app = start_with_key().await?;
    let mut events = app.events("/events").await?;
    app.state().send(Event::default().comment("ping"))?;
    assert!(timeout(Duration::from_millis(20), events.next()).await.is_err());

    app.state().send(Event::default().event("paid").id("7").data("a\nb"))?;
    let event = events.next().await?.unwrap();
    assert_eq!((&*event.name, &*event.data, event.id.as_deref()), ("paid", "a\nb", Some("7")));

    assert!(app.handle().shutdown().await.is_clean());
    assert_eq!(events.next().await?, None);
    Ok(())
}

#[tokio::test]
async fn dropping_a_stream_disconnects() -> Result {
    let app = start_with_key().await?;
    let request = Request::post(app.url("/events")?).body(String::new())?;
    drop(app.send_for_events(request).await?);
    // A server finds that the client of a POST has left only by writing to it.
    while app.state().send(Event::default().data("anybody?")).is_ok() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(app.state().is_closed());
    Ok(())
}

#[tokio::test]
async fn a_reply_that_is_no_event_stream_is_quoted() -> Result {
    let app = TestApp::start(assemble).await?;
    assert_has(&app.events("/events").await.unwrap_err().to_string(), &["401", "no key"]);
    assert_has(&app.events("/key").await.unwrap_err().to_string(), &["200", "text/plain"]);
    Ok(())
}
