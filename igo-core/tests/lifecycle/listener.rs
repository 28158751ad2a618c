//! The parts of a listener, as a server that does its own accepting uses them.

use std::{
    future::poll_fn,
    net::TcpStream,
    sync::{Arc, Mutex},
};

use futures_util::FutureExt;
use igo_core::{App, Config, Context, Listener, Plugin, Result, async_trait};

#[derive(Clone, Default)]
struct Listens(Arc<Mutex<Option<Listener>>>);

#[async_trait]
impl Plugin for Listens {
    fn name(&self) -> &str {
        "listens"
    }

    async fn start(&self, cx: &Context) -> Result {
        let listener = cx.listen("127.0.0.1", 0)?;
        assert_eq!(listener.ready().now_or_never(), None, "start-up has not ended");
        *self.0.lock().unwrap() = Some(listener);
        Ok(())
    }
}

#[tokio::test]
async fn a_server_takes_every_queued_connection_before_it_closes() {
    let plugin = Listens::default();
    let assemble = async |app: &mut App| {
        app.add(plugin.clone());
        Ok(())
    };
    let (app, ()) = App::start(Config::default(), assemble).await.unwrap();
    let mut listener = plugin.0.lock().unwrap().take().unwrap();
    let address = app.local_addr("listens").unwrap();
    let clients = [(); 3].map(|()| TcpStream::connect(address).unwrap());

    listener.ready().await;
    let (_, first) = poll_fn(|cx| listener.poll_accept(cx)).await.unwrap();
    let mut peers = vec![first];
    while let Some(accepted) = listener.accept_remaining().await {
        let (_, peer) = accepted.unwrap();
        peers.push(peer);
    }
    assert_eq!(peers, clients.map(|client| client.local_addr().unwrap()));
}
