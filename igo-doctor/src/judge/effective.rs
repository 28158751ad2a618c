//! The settings that a deployment would start the app with, as far as they can be known.

use std::time::Duration;

use igo_project::settings::{Settings, declaration, key_of_variable, names_value_file, variable};

use crate::model::{Doubt, Value, Variables};

pub(super) struct Effective {
    pub(super) settings: Settings,
    pub(super) variables: Variables,
    /// Set if the content of the settings files is unknown, with the reason.
    pub(super) unread_files: Option<Doubt>,
}

impl Effective {
    /// Returns the value of one of igo's keys, or the reason why it is unknown. It is unknown if
    /// any source that could override it is unknown.
    pub(super) fn get(&self, key: &str) -> Result<&str, Doubt> {
        let setting = declaration(key).filter(|setting| setting.matches(key));
        let conventional = setting.and_then(|setting| setting.variable.clone());
        for name in [variable(key)].into_iter().chain(conventional) {
            let file_variable = format!("{name}_FILE");
            if is_value_file(&file_variable)
                && let Some(path) = self.variables.set.get(&file_variable)
                && !path.is("")
                && let Some(place) = path.place()
            {
                let reason =
                    format!("{file_variable} names a file, and the doctor never opens those");
                return Err(Doubt::new(place, reason));
            }
            match self.variables.set.get(&name) {
                Some(Value::Unknown(doubt)) => return Err(doubt.clone()),
                Some(Value::Known(value, _)) if !value.is_empty() => {
                    return Ok(self.settings.get(key));
                }
                _ => {}
            }
        }
        match self.variables.unread.as_ref().or(self.unread_files.as_ref()) {
            Some(doubt) => Err(doubt.clone()),
            None => Ok(self.settings.get(key)),
        }
    }

    /// Returns one key of a server's section. A named server inherits the keys that it does not set
    /// from `http`, except the TLS keys.
    pub(super) fn of_server(&self, section: &str, key: &str) -> Result<&str, Doubt> {
        let own = format!("{section}.{key}");
        let is_inherited = if section == "admin" {
            key != "host"
        } else {
            // What is inherited is unknown too if something unknown may set the server's own key.
            self.get(&own)?;
            !self.settings.is_set(&own) && !key.starts_with("tls.")
        };
        if is_inherited { self.get(&format!("http.{key}")) } else { self.get(&own) }
    }

    pub(super) fn has_tls(&self, section: &str, key: &str) -> Result<bool, Doubt> {
        Ok(section != "admin" && !self.of_server(section, &format!("tls.{key}"))?.is_empty())
    }

    /// The sections of the named servers.
    pub(super) fn named_servers(&self) -> Vec<String> {
        self.settings.named_servers().iter().map(|name| format!("http.servers.{name}")).collect()
    }

    pub(super) fn port(&self, section: &str) -> Result<Option<u16>, Doubt> {
        Ok(self.get(&format!("{section}.port"))?.parse().ok())
    }

    /// Whether a setting or a variable of the app's own has `port` as its value, or an address with
    /// that port.
    pub(super) fn mentions_port(&self, port: u16) -> bool {
        let entries = self.settings.config.entries().iter();
        let in_settings = entries.filter(|(key, _)| declaration(key).is_none());
        let in_variables =
            self.variables.set.iter().filter(|(name, _)| {
                key_of_variable(name).is_none() && !name.starts_with("VIRTUAL_")
            });
        let mut values = in_settings
            .map(|(_, entry)| &entry.value)
            .chain(in_variables.filter_map(|(_, value)| value.known()));
        values.any(|value| value.rsplit(':').next() == Some(&port.to_string()))
    }

    /// Reads a boolean as the app does, which also accepts `yes`, `on` and `1`.
    pub(super) fn is_on(&self, key: &str) -> Result<bool, Doubt> {
        self.get(key)?;
        Ok(self.settings.config.section(key).unwrap_or(false))
    }

    pub(super) fn delay(&self) -> Result<Duration, Doubt> {
        self.get("shutdown.delay")?;
        Ok(self.settings.delay)
    }

    pub(super) fn kill_time(&self) -> Result<Duration, Doubt> {
        self.delay()?;
        self.get("shutdown.max_delay")?;
        self.get("shutdown.timeout")?;
        Ok(self.settings.kill_time())
    }

    /// Returns an unread source of secrets that could override the port in the files, if any.
    pub(super) fn secrets(&self) -> Option<&Doubt> {
        let is_set =
            ["PORT", "IGO_HTTP__PORT"].iter().any(|name| self.variables.set.contains_key(*name));
        self.variables.secrets.as_ref().filter(|_| !is_set)
    }
}

/// Whether this is a `NAME_FILE` variable for one of igo's own settings.
pub(super) fn is_value_file(variable: &str) -> bool {
    key_of_variable(variable).is_some_and(|key| names_value_file(&key))
}
