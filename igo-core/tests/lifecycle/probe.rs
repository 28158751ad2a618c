//! A plugin that does as it is told, and writes down what it was asked.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use igo_core::{Context, Layer, Plugin, Report, Result, anyhow::bail, async_trait};
use tokio::time::sleep;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Lines in the order in which they happened.
#[derive(Clone, Default, Debug)]
pub(crate) struct Marks(Arc<Mutex<Vec<String>>>);

impl Marks {
    pub(crate) fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn ending(&self, suffix: &str) -> Vec<String> {
        self.all().into_iter().filter(|line| line.ends_with(suffix)).collect()
    }

    pub(crate) async fn hook(self) -> Result {
        self.push("hook");
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Act {
    Take(u64),
    Fail,
    Panic,
    Hang,
}

impl Act {
    pub(crate) async fn perform(self) -> Result {
        match self {
            Self::Take(0) => {}
            Self::Take(millis) => sleep(ms(millis)).await,
            Self::Fail => bail!("told to fail"),
            Self::Panic => panic!("told to panic"),
            Self::Hang => pending().await,
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub(crate) name: String,
    pub(crate) layer: Layer,
    pub(crate) parallel: bool,
    pub(crate) acts: Vec<(&'static str, Act)>,
    marks: Marks,
}

impl Probe {
    pub(crate) fn new(name: &str, layer: Layer, marks: &Marks) -> Self {
        Self { name: name.into(), layer, parallel: false, acts: Vec::new(), marks: marks.clone() }
    }

    pub(crate) fn at(mut self, step: &'static str, act: Act) -> Self {
        self.acts.push((step, act));
        self
    }

    async fn step(&self, step: &str) -> Result {
        self.marks.push(format!("{} {step}", self.name));
        match self.acts.iter().find(|(at, _)| *at == step) {
            Some((_, act)) => act.perform().await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Plugin for Probe {
    fn name(&self) -> &str {
        &self.name
    }

    fn layer(&self) -> Layer {
        self.layer
    }

    fn closes_in_parallel(&self) -> bool {
        self.parallel
    }

    async fn start(&self, _: &Context) -> Result {
        self.step("start").await
    }

    async fn begin_drain(&self, _: &Context) -> Result {
        self.step("begin_drain").await
    }

    async fn drain(&self, _: &Context) -> Result {
        self.step("drain").await
    }

    async fn close(&self, _: &Context) -> Result {
        self.step("close").await
    }

    async fn check(&self) -> Result {
        self.step("check").await
    }

    async fn report(&self, _: &Report) {
        self.step("report").await.unwrap();
    }

    async fn finish(&self) {
        self.step("finish").await.unwrap();
    }
}
