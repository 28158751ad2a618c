//! Tasks that run on a timer.

use std::{panic::Location, time::Duration};

use tokio::time::{MissedTickBehavior, interval};

use super::span::Origin;
use crate::{App, Result, Stage, isolation::unless};

impl App {
    /// Runs `tick` once the app is ready, and then every `period`. Scripts do not run it.
    ///
    /// Ticks never overlap, and missed ticks are not run later. The drain waits for a running tick
    /// and starts no new one. A tick's error or panic is logged, and the next tick runs as usual.
    #[track_caller]
    pub fn every<S, F, Fut>(&mut self, name: &str, period: Duration, state: S, tick: F)
    where
        S: Clone + Send + 'static,
        F: FnOnce(S) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        if period.is_zero() {
            self.mistakes.push(format!("the periodic task '{name}' has a period of zero"));
            return;
        }
        let life = self.life.clone();
        let name = name.to_owned();
        let location = Location::caller();
        let runtime = life.runtime().clone();
        let ticking = async move {
            let mut timer = interval(period);
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while unless(life.reached(Stage::Draining), timer.tick()).await.is_some()
                && let Ok(_ticket) = life.begin_work(name.as_str(), "tick", location)
            {
                let tick = tick.clone();
                let state = state.clone();
                let tick = life.run_until_cut(async move { tick(state).await });
                Origin::none().run(&name, tick, || format!("a tick of '{name}'")).await;
            }
        };
        self.when_ready(move || {
            runtime.spawn(ticking);
        });
    }
}
