//! Code that blocks where it must not, as `SPECIMEN_BLOCKS` asks.

use std::{env, thread, time::Duration};

use igo_core::{App, Handle, InFlight, Plugin, Stage};
use tracing::{Event, Subscriber};
use tracing_subscriber::{Layer, fmt, layer::Context, prelude::*};

pub(crate) fn install_subscriber() {
    if blocks_in("subscriber") {
        tracing_subscriber::registry().with(fmt::layer().with_ansi(false)).with(Stuck).init();
    }
}

pub(crate) fn add_plugin(app: &mut App) {
    if blocks_in("in_flight") {
        app.add(Sulky(app.handle()));
    }
}

fn blocks_in(place: &str) -> bool {
    env::var("SPECIMEN_BLOCKS").is_ok_and(|asked| asked == place)
}

fn block() {
    thread::sleep(Duration::from_secs(600));
}

struct Stuck;

impl<S: Subscriber> Layer<S> for Stuck {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().fields().field("shutdown_id").is_some() {
            block();
        }
    }
}

struct Sulky(Handle);

impl Plugin for Sulky {
    fn name(&self) -> &str {
        "sulky"
    }

    fn in_flight(&self) -> Vec<InFlight> {
        if self.0.stage() > Stage::Ready {
            block();
        }
        Vec::new()
    }
}
