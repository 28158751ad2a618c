//! Checks that a shutdown in Kubernetes begins with a delay.

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Deployment, ProbeKind},
};

const RULE: &str = "delay";

impl Judge<'_> {
    /// Checks that there is a delay. Kubernetes begins to remove a pod from routing when it sends
    /// the signal, not before, so requests still arrive after the signal.
    pub(super) fn delay(&mut self, settings: &Effective) {
        let Deployment { place, grace, probes, .. } = self.deployment;
        let hook = grace.as_ref().map(|grace| grace.spent.clone()).unwrap_or_default();
        let delay = match settings.delay() {
            Ok(delay) => delay.saturating_add(hook.known().copied().unwrap_or_default()),
            Err(doubt) => {
                self.not_checked(RULE, "shutdown.delay", &doubt);
                return;
            }
        };
        if delay.is_zero() {
            let why = "Requests would still be sent here after the port has closed. Set it to a \
                       few seconds.";
            match hook.doubt() {
                Some(doubt) => self.not_checked(RULE, "the delay", doubt),
                None => {
                    self.report(Finding::wrong(RULE, place, "shutdown.delay is 0").because(why))
                }
            }
            return;
        }
        self.sound(RULE, place, "the app serves on while it is taken out of the Service");
        for probe in probes.iter().filter(|probe| probe.kind == ProbeKind::Readiness) {
            if let Some(time) = probe.time_to_fail.filter(|time| *time >= delay) {
                let what =
                    format!("readinessProbe needs {time:?} to fail, and the delay is {delay:?}");
                let why = "A Service drops a terminating pod at once. This matters only to a load \
                           balancer that goes by the probe.";
                self.report(Finding::note(RULE, &probe.place, what).because(why));
            }
        }
    }
}
