//! Code that blocks where it must not, as `SPECIMEN_BLOCKS` asks.

use std::{env, thread, time::Duration};

use igo_core::{App, Handle, InFlight, Plugin, Stage};
use tracing::{Event, Subscriber};
use tracing_subscriber::{Layer, fmt, layer::Context, prelude::*};

pub(crate) fn install_subscriber() {
    if blocks_in("subscriber") {
        tracing_subscriber::registry().with(fmt::layer().with_ansi(false)).with(StuckLayer).init();
    }
}

pub(crate) fn add_plugin(app: &mut App) {
    if blocks_in("in_flight") {
        app.add(StuckPlugin { app: app.handle() });
    }
}

fn blocks_in(place: &str) -> bool {
    env::var("SPECIMEN_BLOCKS").is_ok_and(|asked| asked == place)
}

pub(crate) fn block() {
    thread::sleep(Duration::from_secs(600));
}

struct StuckLayer;

impl<S: Subscriber> Layer<S> for StuckLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().fields().field("shutdown_id").is_some() {
            block();
        }
    }
}

struct StuckPlugin {
    app: Handle,
}

impl Plugin for StuckPlugin {
    fn name(&self) -> &str {
        "stuck"
    }

    fn in_flight(&self) -> Vec<InFlight> {
        if self.app.stage() > Stage::Ready {
            block();
        }
        Vec::new()
    }
}
