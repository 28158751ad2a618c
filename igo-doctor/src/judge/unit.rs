//! Checks the signals that a systemd unit's own commands send.

use super::{Effective, Judge};
use crate::{
    compat,
    finding::Finding,
    model::{Doubt, Unit, Value},
    source::Place,
};

const RELOAD: &str = "reload";
const STOP: &str = "stop_signal";

impl Judge<'_> {
    pub(super) fn reload(&mut self, unit: &Unit, settings: &Effective) {
        let is_enabled = settings.is_on("reload.enabled");
        for signal in &unit.reload_signals {
            match signal {
                Value::Known(name, origin) if name == "HUP" => {
                    self.sighup(&is_enabled, &origin.place)
                }
                Value::Known(name, origin) => self.other_reload_signal(name, &origin.place),
                Value::Unknown(doubt) => self.not_checked(RELOAD, "what a reload does", doubt),
                Value::Absent => {}
            }
        }
        let has_stop_command = unit.stop_waits || !unit.stop_signals.is_empty();
        if matches!(is_enabled, Ok(true)) && !has_stop_command {
            let place = unit.reload_signals.iter().find_map(Value::place);
            let place = place.unwrap_or(&self.deployment.place);
            let what = "the unit reloads, and has no ExecStop that waits";
            self.report(Finding::note(RELOAD, place, what).because(compat::WHY_A_STOP_MUST_WAIT));
        }
    }

    fn sighup(&mut self, is_enabled: &Result<bool, Doubt>, place: &Place) {
        match is_enabled {
            Ok(true) => self.sound(RELOAD, place, "SIGHUP reloads the app"),
            Ok(false) => {
                let what = "a reload sends SIGHUP, and reload.enabled is off";
                let why = "`systemctl reload` would kill the app. Set IGO_RELOAD__ENABLED=true.";
                self.report(Finding::wrong(RELOAD, place, what).because(why));
            }
            Err(doubt) => self.not_checked(RELOAD, "whether reload.enabled is on", doubt),
        }
    }

    fn other_reload_signal(&mut self, name: &str, place: &Place) {
        let what = format!("a reload sends SIG{name}");
        // These are the names that libc and tokio have for the signal.
        let constant = format!("SIG{name}");
        let function = name.replace("USR", "user_defined");
        if name.starts_with("USR") && self.code_has_word(&[&constant, &function]) {
            self.not_checked(RELOAD, &what, &Doubt::new(place, "the app may handle it by itself"));
        } else {
            let why = "`systemctl reload` would end the app. Only SIGHUP reloads it, with \
                       IGO_RELOAD__ENABLED=true.";
            self.report(Finding::wrong(RELOAD, place, what).because(why));
        }
    }

    pub(super) fn stop_command(&mut self, unit: &Unit) {
        for signal in &unit.stop_signals {
            match signal {
                Value::Known(name, origin) if name != "TERM" && name != "INT" => {
                    let what = format!("ExecStop sends SIG{name}");
                    let why = "Only SIGTERM and SIGINT begin a shutdown.";
                    self.report(Finding::wrong(STOP, &origin.place, what).because(why));
                }
                Value::Known(_, origin) if unit.stop_waits => {
                    self.sound(STOP, &origin.place, "ExecStop signals the app, and waits");
                }
                Value::Known(_, origin) => {
                    let reason = "it does not wait, so systemd signals again. The app exits at once \
                                  if that comes over 50 ms later";
                    self.not_checked(
                        STOP,
                        "what ExecStop does",
                        &Doubt::new(&origin.place, reason),
                    );
                }
                Value::Unknown(doubt) => self.not_checked(STOP, "what ExecStop does", doubt),
                Value::Absent => {}
            }
        }
    }
}
