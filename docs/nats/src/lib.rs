//! A plugin that consumes from NATS JetStream. In a shutdown it stops fetching, finishes the
//! messages that it has begun, and hands the others back, so that none has to wait for `ack_wait`.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use async_nats::{
    Client, ConnectOptions, Event,
    connection::State,
    jetstream::{self, AckKind, Message, consumer::PullConsumer},
};
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, try_join_all},
};
use igo_core::{
    App, Context, Error, InFlight, Plugin, Result, Stop,
    anyhow::{Context as _, ensure},
    async_trait,
    config::duration,
};
use parking_lot::Mutex;
use tokio::{
    sync::{self, Notify, Semaphore},
    task::JoinSet,
    time::{Instant, sleep},
};

/// How many messages are handled at a time. Up to as many again are fetched ahead.
const CONCURRENCY: usize = 8;
/// The end of the drain, which is kept for handing back the messages that have not finished.
const HAND_BACK_TIME: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: String,
    stream: String,
    consumer: String,
    /// How long a pull request stays open. An idle replica takes up to this long to drain.
    #[serde(deserialize_with = "duration")]
    pull_time: Duration,
}

/// Calls `handler` with each message of the durable pull consumer that the settings' section
/// `nats` names. A message whose handler fails or panics is delivered again.
pub async fn consume<F, Fut>(app: &mut App, handler: F) -> Result
where
    F: Fn(async_nats::Message) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result> + Send + 'static,
{
    let settings: Settings = app.settings("nats")?;
    app.config().require("nats.pull_time", !settings.pull_time.is_zero(), "must be above zero")?;
    let closed = Arc::new(Notify::new());
    let client = connect(&settings.url, closed.clone()).await?;
    let jetstream = jetstream::new(client.clone());
    let consumer = Arc::new(Consumer {
        source: jetstream.get_consumer_from_stream(settings.consumer, settings.stream).await?,
        client,
        closed,
        pull_time: settings.pull_time,
        handler: Box::new(move |message| handler(message).boxed()),
        slots: Semaphore::new(CONCURRENCY),
        held: Mutex::default(),
        tasks: sync::Mutex::default(),
    });
    app.add(NatsPlugin { consumer: consumer.clone() });
    app.worker("nats", |stop| consumer.fetch(stop));
    Ok(())
}

async fn connect(url: &str, closed: Arc<Notify>) -> Result<Client> {
    let options = ConnectOptions::new().event_callback(move |event| {
        if event == Event::Closed {
            closed.notify_one();
        }
        async {}
    });
    options.connect(url).await.context("cannot connect to nats.url")
}

struct Consumer {
    client: Client,
    closed: Arc<Notify>,
    source: PullConsumer,
    pull_time: Duration,
    handler: Box<dyn Fn(async_nats::Message) -> BoxFuture<'static, Result> + Send + Sync>,
    slots: Semaphore,
    /// Every message that has arrived and has not been answered, by the number of its delivery.
    held: Mutex<BTreeMap<u64, Held>>,
    /// One task for each held message. `fetch` keeps this locked until its last pull has ended.
    tasks: sync::Mutex<JoinSet<()>>,
}

struct Held {
    message: Message,
    title: String,
    arrived: Instant,
    is_begun: bool,
}

impl Consumer {
    async fn fetch(self: Arc<Self>, stop: Stop) -> Result {
        let mut tasks = self.tasks.lock().await;
        while !stop.is_requested() {
            if tasks.len() > CONCURRENCY {
                stop.or(tasks.join_next()).await;
            } else if let Err(error) = self.pull(&mut tasks, &stop).await {
                tracing::warn!("cannot fetch from NATS: {error:#}");
                stop.or(sleep(RETRY_PAUSE)).await;
            }
        }
        Ok(())
    }

    /// Reads one pull request to its end, even once the drain has begun. Dropping it would lose
    /// sight of the messages that are in the client's buffer or on the wire.
    async fn pull(self: &Arc<Self>, tasks: &mut JoinSet<()>, stop: &Stop) -> Result {
        ensure!(self.is_connected(), "the connection is down");
        let request = self.source.batch().max_messages(CONCURRENCY).expires(self.pull_time);
        let mut batch = request.messages().await?;
        while let Some(message) = batch.next().await {
            let message = message.map_err(Error::from_boxed)?;
            let info = message.info().map_err(Error::from_boxed)?;
            let delivery = info.consumer_sequence;
            let title = format!("message {} of {}", info.stream_sequence, info.stream);
            let held = Held { message, title, arrived: Instant::now(), is_begun: false };
            self.held.lock().insert(delivery, held);
            tasks.spawn(self.clone().handle(delivery, stop.clone()));
        }
        Ok(())
    }

    /// Handles a message and answers the server, unless the drain begins before a slot is free.
    async fn handle(self: Arc<Self>, delivery: u64, stop: Stop) {
        let Some(_slot) = stop.or(self.slots.acquire()).await else { return };
        let Some(message) = self.begin(delivery) else { return };
        let handling = async { (self.handler)(message.message.clone()).await };
        let answer = match AssertUnwindSafe(handling).catch_unwind().await {
            Ok(Ok(())) => AckKind::Ack,
            Ok(Err(error)) => {
                tracing::warn!("a message has failed: {error:#}");
                AckKind::Nak(Some(RETRY_PAUSE))
            }
            // The panic hook has logged it.
            Err(_) => AckKind::Nak(Some(RETRY_PAUSE)),
        };
        if let Err(error) = message.double_ack_with(answer).await {
            tracing::warn!("a message may come again after ack_wait: {error}");
        }
        self.held.lock().remove(&delivery);
    }

    fn begin(&self, delivery: u64) -> Option<Message> {
        let mut all = self.held.lock();
        let held = all.get_mut(&delivery)?;
        held.is_begun = true;
        Some(held.message.clone())
    }

    /// Makes the chosen messages available to other replicas at once.
    async fn hand_back(&self, cx: &Context, is_chosen: fn(&Held) -> bool) -> Result {
        let chosen: Vec<_> = self.held.lock().extract_if(.., |_, held| is_chosen(held)).collect();
        let handing_back = chosen.iter().map(async |(_, held)| -> Result {
            held.message.double_ack_with(AckKind::Nak(None)).await.map_err(Error::from_boxed)?;
            cx.hand_back(held.describe());
            Ok(())
        });
        try_join_all(handing_back).await.context("some messages have to wait for ack_wait")?;
        Ok(())
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }
}

impl Held {
    fn describe(&self) -> InFlight {
        InFlight::new(&self.title, self.arrived.elapsed())
    }
}

struct NatsPlugin {
    consumer: Arc<Consumer>,
}

#[async_trait]
impl Plugin for NatsPlugin {
    fn name(&self) -> &str {
        "nats"
    }

    async fn drain(&self, cx: &Context) -> Result {
        // This waits for the last pull to end, which would otherwise fetch what is handed back.
        let mut tasks = self.consumer.tasks.lock().await;
        self.consumer.hand_back(cx, |held| !held.is_begun).await?;
        tokio::select! {
            () = async { while tasks.join_next().await.is_some() {} } => {}
            () = cx.deadline_is_within(HAND_BACK_TIME) => {}
        }
        // Stop the remaining handlers first, so that no message is handled in two places at once.
        tasks.shutdown().await;
        self.consumer.hand_back(cx, |_| true).await
    }

    async fn close(&self, _: &Context) -> Result {
        // The client cannot close while it is trying to reconnect, and has no socket then.
        if self.consumer.is_connected() {
            self.consumer.client.flush().await?;
            self.consumer.client.drain().await?;
            self.consumer.closed.notified().await;
        }
        Ok(())
    }

    async fn check(&self) -> Result {
        ensure!(self.consumer.is_connected(), "the connection is down");
        self.consumer.source.get_info().await?;
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.consumer.held.lock().values().map(Held::describe).collect()
    }
}
