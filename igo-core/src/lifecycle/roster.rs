//! The app's plugins, and every call to one that is not a step.
//!
//! The shutdown sequence never runs a plugin's code on the sequence's thread. A plugin's name and
//! closing order are read when it is added, and its `in_flight` is called where steps run.

use std::{any::type_name, mem, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    runtime,
    sync::SetOnce,
    time::{Instant, timeout_at},
};

use super::checks::Checks;
use crate::{
    Gauge, InFlight, Layer, Plugin, Result,
    isolation::{Steps, catch_panic},
};

#[derive(Default)]
pub(crate) struct Roster(Mutex<Vec<Arc<Member>>>);

/// A plugin, with the name and closing order that it reported when it was added.
pub(crate) struct Member {
    pub(crate) plugin: Box<dyn Plugin>,
    pub(crate) name: String,
    pub(crate) layer: Layer,
    pub(crate) closes_in_parallel: bool,
    latest_query: Mutex<Option<Arc<InFlightQuery>>>,
    checks: Checks,
}

/// One call of a plugin's `in_flight`.
struct InFlightQuery {
    asked: Instant,
    answer: SetOnce<Vec<InFlight>>,
}

impl Roster {
    /// Adds a plugin, and says what is wrong with it. An invalid plugin is still added, so that it
    /// gets closed.
    pub(crate) fn add<P: Plugin>(&self, plugin: P) -> Result<(), String> {
        let mut member = Member {
            plugin: Box::new(plugin),
            name: type_name::<P>().to_owned(),
            layer: Layer::Service,
            closes_in_parallel: false,
            latest_query: Mutex::default(),
            checks: Checks::default(),
        };
        let asked = catch_panic(|| {
            member.name = member.plugin.name().to_owned();
            member.layer = member.plugin.layer();
            member.closes_in_parallel = member.plugin.closes_in_parallel();
        });
        let outcome = if asked.is_none() {
            Err(format!(
                "the plugin {} panicked when asked for its name or order",
                type_name::<P>()
            ))
        } else if self.has(&member.name) {
            Err(format!("two plugins are named '{}'", member.name))
        } else {
            Ok(())
        };
        self.0.lock().push(Arc::new(member));
        outcome
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.lock().iter().any(|member| member.name == name)
    }

    /// The plugins in the order of addition.
    pub(crate) fn all(&self) -> Vec<Arc<Member>> {
        self.0.lock().clone()
    }

    /// The plugins in the order in which they close, in groups that close together.
    pub(crate) fn in_closing_order(&self) -> Vec<Vec<Arc<Member>>> {
        let mut plugins = self.all();
        plugins.reverse();
        plugins.sort_by_key(|member| member.layer);
        let groups = plugins.chunk_by(|one, next| {
            one.layer == next.layer && one.closes_in_parallel && next.closes_in_parallel
        });
        groups.map(<[_]>::to_vec).collect()
    }

    pub(super) fn take(&self) -> Vec<Arc<Member>> {
        mem::take(&mut self.0.lock())
    }

    /// Asks every plugin what it has in flight, and waits for `limit` at most.
    pub(super) async fn collect_in_flight(&self, steps: &Steps, limit: Duration) -> Vec<InFlight> {
        let answers = self.all().into_iter().map(async |member| {
            let query = member.query_in_flight(steps);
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

    pub(crate) async fn check(
        self: &Arc<Self>,
        runtime: &runtime::Handle,
        limit: Duration,
    ) -> Result {
        let member = self.clone();
        self.checks.run(runtime, limit, async move { member.plugin.check().await }).await
    }

    /// Starts a call of `in_flight`, or returns the previous call if that has not finished. A
    /// plugin that blocks therefore costs only one thread and one timeout.
    fn query_in_flight(self: &Arc<Self>, steps: &Steps) -> Arc<InFlightQuery> {
        let mut latest = self.latest_query.lock();
        if let Some(previous) = &*latest
            && !previous.answer.initialized()
        {
            return previous.clone();
        }
        let query = Arc::new(InFlightQuery { asked: Instant::now(), answer: SetOnce::new() });
        *latest = Some(query.clone());
        let member = self.clone();
        let unanswered = query.clone();
        steps.run("in_flight", async move {
            unanswered.answer.set(member.in_flight()).expect("only this task answers");
        });
        query
    }
}
