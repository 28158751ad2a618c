//! A throwaway nats-server, with the stream and the consumer that `igo.toml` names.

use std::{net::SocketAddr, process::Command, time::Duration};

use async_nats::jetstream::{
    self,
    consumer::{Info, PullConsumer, pull},
    stream,
};
use igo_core::Result;
use igo_tests::{PATIENCE, Process, eventually};
use tempfile::TempDir;
use tokio::{runtime::Runtime, time::timeout};

pub(crate) struct Broker {
    pub(crate) process: Process,
    address: SocketAddr,
    jetstream: jetstream::Context,
    consumer: PullConsumer,
    runtime: Runtime,
    _folder: TempDir,
}

impl Broker {
    pub(crate) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new("nats-server");
        command.args(["--jetstream", "--debug", "--addr", "127.0.0.1", "--port", "-1"]);
        let process = Process::spawn(command.arg("--store_dir").arg(folder.path()));
        let address = process.address_after("Listening for client connections on ");
        process.wait_for("Server is ready");
        let runtime = Runtime::new().unwrap();
        let (jetstream, consumer) = runtime.block_on(create_consumer(address)).unwrap();
        Self { process, address, jetstream, consumer, runtime, _folder: folder }
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    #[track_caller]
    pub(crate) fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { timeout(PATIENCE, future).await }).expect("it hangs")
    }

    /// Returns once the server has stored the message.
    pub(crate) fn publish(&self, number: u32) {
        let stored = self.run(self.jetstream.publish("events", number.to_string().into())).unwrap();
        self.run(stored.into_future()).unwrap();
    }

    pub(crate) fn info(&self) -> Info {
        self.run(self.consumer.get_info()).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_until_nothing_is_pending(&self) {
        eventually("every message is delivered", || self.info().num_pending == 0);
        eventually("every message is acknowledged", || self.info().num_ack_pending == 0);
    }
}

async fn create_consumer(address: SocketAddr) -> Result<(jetstream::Context, PullConsumer)> {
    let mut jetstream = jetstream::new(async_nats::connect(address.to_string()).await?);
    jetstream.set_timeout(PATIENCE);
    let stream = stream::Config { name: "events".into(), ..Default::default() };
    let consumer = pull::Config {
        durable_name: Some("service".into()),
        ack_wait: Duration::from_secs(24 * 3600),
        ..Default::default()
    };
    let consumer = jetstream.create_stream(stream).await?.create_consumer(consumer).await?;
    Ok((jetstream, consumer))
}
