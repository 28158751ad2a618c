//! Reads a stream of server-sent events, as the HTML standard defines it.

use std::{
    fmt,
    io::{self, BufRead, BufReader},
    mem,
};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use igo_core::{Result, anyhow::Context};
use tokio::runtime;
use ureq::Body;

/// One server-sent event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its `event` field, or `message` if it has none.
    pub name: String,
    /// Its `data` fields, with a line feed between them.
    pub data: String,
    /// The last `id` that the stream has given so far.
    pub id: Option<String>,
}

/// The events of one reply, from [`TestApp::events`](crate::TestApp::events).
///
/// Dropping it closes the connection. If a call of [`next`](Self::next) was cancelled, that happens
/// only once the event which it waited for has come.
pub struct EventStream {
    events: BoxStream<'static, Result<Event>>,
}

impl EventStream {
    pub(crate) fn new(body: Body, runtime: runtime::Handle) -> Self {
        let parser = Parser::new(BufReader::new(body.into_reader()));
        let events = stream::try_unfold(parser, move |mut parser| {
            let reading = runtime.spawn_blocking(move || (parser.event(), parser));
            async move {
                let (event, parser) = reading.await.context("the TestApp is gone")?;
                let event = event.context("the event stream broke off")?;
                Ok(event.map(|event| (event, parser)))
            }
        });
        Self { events: events.fuse().boxed() }
    }

    /// Waits for the next event, and skips comments such as keep-alives. Returns `None` once the
    /// server has ended the stream.
    ///
    /// # Errors
    ///
    /// It fails if the connection breaks before the stream's end.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no event, so a test can put a timeout around it.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        self.events.try_next().await
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").finish_non_exhaustive()
    }
}

struct Parser<R> {
    bytes: io::Bytes<R>,
    is_at_start: bool,
    /// Whether the last byte was a carriage return, so that a line feed would end no new line.
    is_after_return: bool,
    last_id: Option<String>,
}

impl<R: BufRead> Parser<R> {
    fn new(reader: R) -> Self {
        Self { bytes: reader.bytes(), is_at_start: true, is_after_return: false, last_id: None }
    }

    /// An event that the end of the stream cuts short is dropped.
    fn event(&mut self) -> io::Result<Option<Event>> {
        let mut name = String::new();
        let mut data = Vec::new();
        while let Some(line) = self.line()? {
            if line.is_empty() && !data.is_empty() {
                let name = if name.is_empty() { "message".to_owned() } else { name };
                return Ok(Some(Event { name, data: data.join("\n"), id: self.last_id.clone() }));
            }
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value).to_owned();
            match field {
                "event" => name = value,
                "data" => data.push(value),
                "id" if !value.contains('\0') => self.last_id = Some(value),
                _ if line.is_empty() => name.clear(),
                _ => {}
            }
        }
        Ok(None)
    }

    fn line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let Some(byte) = self.bytes.next().transpose()? else { return Ok(None) };
            let is_after_return = mem::replace(&mut self.is_after_return, byte == b'\r');
            match byte {
                b'\n' if is_after_return => {}
                b'\n' | b'\r' => break,
                _ => line.push(byte),
            }
        }
        let line = String::from_utf8_lossy(&line);
        let mark = if mem::take(&mut self.is_at_start) { "\u{feff}" } else { "" };
        Ok(Some(line.strip_prefix(mark).unwrap_or(&line).to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn parse(text: &str) -> Vec<Event> {
        let mut parser = Parser::new(text.as_bytes());
        iter::from_fn(|| parser.event().unwrap()).collect()
    }

    fn event(name: &str, data: &str, id: Option<&str>) -> Event {
        Event { name: name.into(), data: data.into(), id: id.map(str::to_owned) }
    }

    #[test]
    fn every_kind_of_line_ending_gives_the_same_events() {
        let text = "\u{feff}event: paid\nid: 1\ndata: a\ndata:  b: c\n\n: ping\n\ndata\n\n";
        let expected = [event("paid", "a\n b: c", Some("1")), event("message", "", Some("1"))];
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(parse(&text.replace('\n', ending)), expected, "{ending:?}");
        }
    }

    #[test]
    fn an_event_without_data_or_without_an_end_is_dropped() {
        assert_eq!(parse("event: empty\n\ndata: a\n\ndata: cut\n"), [event("message", "a", None)]);
    }
}
