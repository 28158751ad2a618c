//! The rules that apply to only one process manager.

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Doubt, Field, Manager, Pm2App, Rollout, Unit, Value},
};

/// A key that has one right value, with what to say if it has another.
struct Requirement {
    right: &'static str,
    what: &'static str,
    why: &'static str,
}

const NOTIFIES: Requirement = Requirement {
    right: "notify",
    what: "Type is not notify",
    why: "systemd would not wait until the app is ready, and a reload would stop it.",
};
const WAITS_UNTIL_READY: Requirement = Requirement {
    right: "true",
    what: "wait_ready is off",
    why: "pm2 would count the app as up while it is still starting.",
};
const SENDS_A_SIGNAL: Requirement = Requirement {
    right: "false",
    what: "shutdown_with_message is on",
    why: "pm2 would send a message in place of the signal, and the app would be killed without \
          warning.",
};

impl Judge<'_> {
    pub(super) fn manager(&mut self, settings: &Effective) {
        match &self.deployment.manager {
            Manager::Systemd(unit) => self.systemd(unit, settings),
            Manager::Pm2(app) => self.pm2(app),
            Manager::Kubernetes(Some(rollout)) => self.rollout(rollout),
            Manager::Image { .. } | Manager::Compose | Manager::Kubernetes(None) => {}
        }
    }

    fn rollout(&mut self, rollout: &Rollout) {
        const RULE: &str = "rollout";
        let Rollout { place, min_ready_seconds, progress_deadline_seconds } = rollout;
        if min_ready_seconds.is_absent() || min_ready_seconds.is("0") {
            let place = min_ready_seconds.place().unwrap_or(place);
            let why = "A release that crashes soon after its start would replace every good pod, and \
                       count as rolled out. Set minReadySeconds: 15.";
            self.report(Finding::note(RULE, place, "there is no minReadySeconds").because(why));
        }
        if progress_deadline_seconds.is_absent() {
            let what = "there is no progressDeadlineSeconds";
            let why = "`kubectl rollout status` would report a bad release only after ten minutes. \
                       Set progressDeadlineSeconds: 120.";
            self.report(Finding::note(RULE, place, what).because(why));
        }
    }

    fn systemd(&mut self, unit: &Unit, settings: &Effective) {
        let notifies = unit.kind.value.known().is_some_and(|kind| kind.starts_with("notify"));
        self.require(&unit.kind, notifies, &NOTIFIES);
        self.reload(unit, settings);
        self.stop_command(unit);
        if unit.signals_children {
            self.note_subprocesses("To let them finish, set KillMode=mixed.");
        }
    }

    fn pm2(&mut self, app: &Pm2App) {
        let is_on = |field: &Field<bool>| field.value.known() == Some(&true);
        self.require(&app.wait_ready, is_on(&app.wait_ready), &WAITS_UNTIL_READY);
        self.require(
            &app.shutdown_with_message,
            !is_on(&app.shutdown_with_message),
            &SENDS_A_SIGNAL,
        );
        self.exec_mode(app);
        if app.signals_children {
            self.note_subprocesses("To let them finish, set treekill: false.");
        }
    }

    fn exec_mode(&mut self, app: &Pm2App) {
        const RULE: &str = "exec_mode";
        match (&app.exec_mode, &app.instances) {
            (Value::Unknown(doubt), _) | (_, Value::Unknown(doubt)) => {
                self.not_checked(RULE, "pm2's mode", doubt);
            }
            (Value::Known(mode, origin), _) if mode.starts_with("cluster") => {
                let what = "exec_mode is cluster";
                let why = "Cluster mode loads the script into Node.js, which cannot run a binary. \
                           Use fork mode.";
                self.report(Finding::wrong(RULE, &origin.place, what).because(why));
            }
            (_, Value::Known(count, origin)) if count != "1" && self.serves_http() => {
                if app.has_own_ports {
                    let doubt = Doubt::new(&origin.place, "pm2 numbers them");
                    self.not_checked(RULE, "the instances' ports", &doubt);
                } else {
                    let what = "there are several instances";
                    let why = "Only the first could listen on the port. Give each its own, with \
                               increment_var.";
                    self.report(Finding::wrong(RULE, &origin.place, what).because(why));
                }
            }
            _ => self.sound(RULE, &self.deployment.place, "pm2 runs the binary in fork mode"),
        }
    }

    fn note_subprocesses(&mut self, advice: &str) {
        let what = "the stop signal also goes to the app's own subprocesses";
        self.report(Finding::note("subprocesses", &self.deployment.place, what).because(advice));
    }

    fn require<T>(&mut self, field: &Field<T>, is_right: bool, requirement: &Requirement) {
        let place = field.value.place().unwrap_or(&self.deployment.place);
        if let Value::Unknown(doubt) = &field.value {
            self.not_checked(field.key, field.key, doubt);
        } else if is_right {
            self.sound(field.key, place, format!("{} is as it should be", field.key));
        } else {
            let Requirement { right, what, why } = *requirement;
            self.report(
                Finding::wrong(field.key, place, what).because(why).fixed_by(field.set(right)),
            );
        }
    }
}
