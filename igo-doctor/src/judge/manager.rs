//! The rules that apply to only one process manager.

use super::{Effective, Judge};
use crate::{
    finding::{Finding, Verdict},
    model::{Doubt, Field, Manager, Pm2App, Unit, Value},
};

const CHILDREN: &str = "the stop signal also goes to the app's own subprocesses";

impl Judge<'_> {
    pub(super) fn manager(&mut self, settings: &Effective) {
        match &self.deployment.manager {
            Manager::Systemd(unit) => self.systemd(unit, settings),
            Manager::Pm2(app) => self.pm2(app),
            Manager::Image { .. } | Manager::Compose | Manager::Kubernetes => {}
        }
    }

    fn systemd(&mut self, unit: &Unit, settings: &Effective) {
        let place = &self.deployment.place;
        let why = "systemd would not wait until the app is ready, and a reload would stop it.";
        let notifies = |kind: Option<&String>| kind.is_some_and(|kind| kind.starts_with("notify"));
        self.require(&unit.kind, notifies, ("Type is not notify", why), "notify");

        match (settings.is_on("reload.enabled"), &unit.sighup_reload) {
            (Err(doubt), Some(_)) => {
                self.not_checked("reload", "whether reload.enabled is on", &doubt)
            }
            (Ok(true), _) if !unit.has_stop_command => {
                let why = "If a binary of igo's first release hands over, the next `systemctl stop` kills the \
                           app at once. Add: ExecStop=-/bin/sh -c 'kill $MAINPID; while kill -0 $MAINPID; do \
                           sleep 0.1; done 2>/dev/null'";
                let place = unit.sighup_reload.as_ref().unwrap_or(place);
                self.say(
                    Verdict::Note,
                    "reload",
                    place,
                    "the unit reloads, and has no ExecStop that waits",
                    why,
                );
            }
            (Ok(true), Some(sighup_reload)) => {
                self.sound("reload", sighup_reload, "SIGHUP reloads the app")
            }
            (Ok(false), Some(sighup_reload)) => {
                let why = "`systemctl reload` would kill the app. Set IGO_RELOAD__ENABLED=true.";
                self.say(
                    Verdict::Wrong,
                    "reload",
                    sighup_reload,
                    "a reload sends SIGHUP, and reload.enabled is off",
                    why,
                );
            }
            (_, None) => {}
        }
        if unit.signals_children {
            self.say(
                Verdict::Note,
                "subprocesses",
                place,
                CHILDREN,
                "To let them finish, set KillMode=mixed.",
            );
        }
    }

    fn pm2(&mut self, app: &Pm2App) {
        let why = "pm2 would count the app as up while it is still starting.";
        self.require(&app.wait_ready, |on| on == Some(&true), ("wait_ready is off", why), "true");
        let why = "pm2 would send a message in place of the signal, and the app would be killed without warning.";
        self.require(
            &app.shutdown_with_message,
            |on| on != Some(&true),
            ("shutdown_with_message is on", why),
            "false",
        );

        match (&app.exec_mode, &app.instances) {
            (Value::Unknown(doubt), _) | (_, Value::Unknown(doubt)) => {
                self.not_checked("exec_mode", "pm2's mode", doubt)
            }
            (Value::Known(mode, origin), _) if mode.starts_with("cluster") => {
                let why = "Cluster mode loads the script into Node.js, which cannot run a binary. Use fork mode.";
                self.say(Verdict::Wrong, "exec_mode", &origin.place, "exec_mode is cluster", why);
            }
            (_, Value::Known(count, origin)) if count != "1" && self.serves_http() => {
                match app.has_own_ports {
                    true => self.not_checked(
                        "exec_mode",
                        "the instances' ports",
                        &Doubt::new(&origin.place, "pm2 numbers them"),
                    ),
                    false => {
                        let why = "Only the first could listen on the port. Give each its own, with increment_var.";
                        self.say(
                            Verdict::Wrong,
                            "exec_mode",
                            &origin.place,
                            "there are several instances",
                            why,
                        );
                    }
                }
            }
            _ => {
                self.sound("exec_mode", &self.deployment.place, "pm2 runs the binary in fork mode")
            }
        }
        if app.signals_children {
            self.say(
                Verdict::Note,
                "subprocesses",
                &self.deployment.place,
                CHILDREN,
                "To let them finish, set treekill: false.",
            );
        }
    }

    /// Judges a key that has one right value.
    fn require<T>(
        &mut self,
        field: &Field<T>,
        is_right: impl Fn(Option<&T>) -> bool,
        (what, why): (&str, &str),
        right: &str,
    ) {
        let place = field.value.place().unwrap_or(&self.deployment.place);
        match &field.value {
            Value::Unknown(doubt) => self.not_checked(field.key, field.key, doubt),
            value if is_right(value.known()) => {
                self.sound(field.key, place, format!("{} is as it should be", field.key))
            }
            _ => self.findings.push(
                Finding::new(Verdict::Wrong, field.key, place, what)
                    .because(why)
                    .fixed_by(field.set(right)),
            ),
        }
    }
}
