//! The app's plugins, and every call to one that is not a step.
//!
//! The shutdown sequence never calls a plugin on its own thread. What it needs to know of one is
//! asked when the plugin is added, and what is in flight is asked where steps run.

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

/// A plugin, with what it said of itself when it was added.
pub(crate) struct Member {
    pub(crate) plugin: Box<dyn Plugin>,
    pub(crate) name: String,
    pub(crate) layer: Layer,
    pub(crate) closes_in_parallel: bool,
    latest_question: Mutex<Option<Arc<Question>>>,
}

/// One call of a plugin's `in_flight`.
struct Question {
    asked: Instant,
    answer: SetOnce<Vec<InFlight>>,
}

impl Roster {
    /// Adds a plugin, also if something is wrong with it, so that it is closed. Gives what is wrong.
    pub(crate) fn add<P: Plugin>(&self, plugin: P) -> Option<String> {
        let described = unless_it_panics(|| {
            (plugin.name().to_owned(), plugin.layer(), plugin.closes_in_parallel())
        });
        let kind = std::any::type_name::<P>();
        let mistake = match &described {
            None => Some(format!("the plugin {kind} panicked when asked for its name or order")),
            Some((name, ..)) => self.has(name).then(|| format!("two plugins are named '{name}'")),
        };
        let (name, layer, closes_in_parallel) =
            described.unwrap_or_else(|| (kind.to_owned(), Layer::Service, false));
        let (plugin, latest_question) = (Box::new(plugin), Mutex::default());
        let member = Member { plugin, name, layer, closes_in_parallel, latest_question };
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
    pub(super) async fn survey(&self, steps: &Steps, limit: Duration) -> Vec<InFlight> {
        let answers = self.all().into_iter().map(async |member| {
            let question = member.ask(steps);
            match timeout_at(question.asked + limit, question.answer.wait()).await {
                Ok(items) => items.clone(),
                Err(_) => {
                    let item = InFlight::new("its in_flight() blocks", question.asked.elapsed());
                    vec![InFlight { owner: member.name.clone(), ..item }]
                }
            }
        });
        join_all(answers).await.concat()
    }
}

impl Member {
    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        let items = unless_it_panics(|| self.plugin.in_flight()).unwrap_or_default();
        items.into_iter().map(|item| InFlight { owner: self.name.clone(), ..item }).collect()
    }

    pub(crate) fn gauges(&self) -> Vec<Gauge> {
        unless_it_panics(|| self.plugin.gauges()).unwrap_or_default()
    }

    /// A plugin that has not answered is not asked again, so it costs one thread and one wait.
    fn ask(self: &Arc<Self>, steps: &Steps) -> Arc<Question> {
        let mut latest = self.latest_question.lock();
        if let Some(open) = latest.as_ref().filter(|question| !question.answer.initialized()) {
            return open.clone();
        }
        let question = Arc::new(Question { asked: Instant::now(), answer: SetOnce::new() });
        let (member, asked) = (self.clone(), latest.insert(question.clone()).clone());
        steps.run("in_flight", async move { drop(asked.answer.set(member.in_flight())) });
        question
    }
}

fn unless_it_panics<T>(call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).ok()
}
