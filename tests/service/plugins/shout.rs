//! The line-protocol plugin of the manual.

use std::time::Duration;

use igo_core::{App, Context, Plugin, Result, Tracker, async_trait};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

/// Reads one line from each client, and answers it in capitals.
pub(crate) struct Shout {
    port: u16,
    work: Tracker,
}

impl Shout {
    pub(crate) fn open(app: &mut App) -> Result {
        app.add(Self { port: app.settings("shout.port")?, work: app.tracker("shout") });
        Ok(())
    }
}

#[async_trait]
impl Plugin for Shout {
    fn name(&self) -> &str {
        "shout"
    }

    async fn start(&self, cx: &Context) -> Result {
        let mut listener = cx.listen("127.0.0.1", self.port)?;
        let work = self.work.clone();
        // The loop and each client are tracked work, so the drain waits for them.
        self.work.spawn("accepting", async move {
            while let Some((stream, _peer)) = listener.accept().await {
                work.spawn("a client", answer(stream))?;
            }
            Ok(())
        })?;
        Ok(())
    }
}

async fn answer(mut stream: TcpStream) -> Result {
    let mut input = BufReader::new((&mut stream).take(1024));
    let mut line = String::new();
    // A silent client must not hold the drain.
    timeout(Duration::from_secs(5), input.read_line(&mut line)).await??;
    Ok(stream.write_all(line.to_uppercase().as_bytes()).await?)
}
