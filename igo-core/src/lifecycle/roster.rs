//! The app's plugins, and every call to one that is not a step.
//!
//! The shutdown sequence never runs a plugin's code on the sequence's thread. A plugin's name and
//! closing order are read when it is added, and its `in_flight` is called where steps run.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout_at},
};

use crate::{Gauge, InFlight, Layer, Plugin, step::Steps};

#[derive(Default)]
pub(crate) struct Roster(Mutex<Vec<Arc<Member>>>);

/// A plugin, with the name and closing order that it reported when it was added.
pub(crate) struct Member {
    pub(crate) plugin: Box<dyn Plugin>,
    pub(crate) name: String,
    pub(crate) layer: Layer,
    pub(crate) closes_in_parallel: bool,
    latest_query: Mutex<Option<Arc<InFlightQuery>>>,
}

/// One call of a plugin's `in_flight`.
struct InFlightQuery {
    asked: Instant,
    answer: SetOnce<Vec<InFlight>>,
}

impl Roster {
    /// Adds a plugin, and returns a message if it is invalid. An invalid plugin is still added, so
    /// that it gets closed.
    pub(crate) fn add<P: Plugin>(&self, plugin: P) -> Option<String> {
        let described =
            catch_panic(|| (plugin.name().to_owned(), plugin.layer(), plugin.closes_in_parallel()));
        let kind = std::any::type_name::<P>();
        let mistake = match &described {
            None => Some(format!("the plugin {kind} panicked when asked for its name or order")),
            Some((name, ..)) => self.has(name).then(|| format!("two plugins are named '{name}'")),
        };
        let (name, layer, closes_in_parallel) =
            described.unwrap_or_else(|| (kind.to_owned(), Layer::Service, false));
        let (plugin, latest_query) = (Box::new(plugin), Mutex::default());
        let member = Member { plugin, name, layer, closes_in_parallel, latest_query };
        self.0.lock().push(Arc::new(member));
        mistake
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.lock().iter().any(|member| member.name == name)
    }

    /// The plugins in the order of addition.
    pub(crate) fn all(&self) -> Vec<Arc<Member>> {
        self.0.lock().clone()
    }

    pub(super) fn take(&self) -> Vec<Arc<Member>> {
        mem::take(&mut self.0.lock())
    }

    /// Asks every plugin what it has in flight, and waits for `limit` at most.
    pub(super) async fn collect_in_flight(&self, steps: &Steps, limit: Duration) -> Vec<InFlight> {
        let answers = self.all().into_iter().map(async |member| {
            let query = member.ask(steps);
            match timeout_at(query.asked + limit, query.answer.wait()).await {
                Ok(items) => items.clone(),
                Err(_) => {
                    let item = InFlight::new("its in_flight() blocks", query.asked.elapsed());
                    vec![InFlight { owner: member.name.clone(), ..item }]
                }
            }
        });
        join_all(answers).await.concat()
    }
}

impl Member {
    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        let items = catch_panic(|| self.plugin.in_flight()).unwrap_or_default();
        items.into_iter().map(|item| InFlight { owner: self.name.clone(), ..item }).collect()
    }

    pub(crate) fn gauges(&self) -> Vec<Gauge> {
        catch_panic(|| self.plugin.gauges()).unwrap_or_default()
    }

    /// Starts a call of `in_flight`, or returns the previous call if that has not finished. A
    /// plugin that blocks therefore costs only one thread and one timeout.
    fn ask(self: &Arc<Self>, steps: &Steps) -> Arc<InFlightQuery> {
        let mut latest = self.latest_query.lock();
        if let Some(open) = latest.as_ref().filter(|query| !query.answer.initialized()) {
            return open.clone();
        }
        let query = Arc::new(InFlightQuery { asked: Instant::now(), answer: SetOnce::new() });
        let (member, asked) = (self.clone(), latest.insert(query.clone()).clone());
        steps.run("in_flight", async move { drop(asked.answer.set(member.in_flight())) });
        query
    }
}

fn catch_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).ok()
}
