//! The stored format of a job. Every later release must be able to read this format.
//!
//! A payload is the JSON object of the job's fields, so that SQL and Node.js can write and read it.
//! Beside them it may have these keys, which the job never sees:
//!
//! | Key | Holds |
//! |---|---|
//! | `_cron` | `ts`, the cron time in RFC 3339, as Graphile Worker writes it |
//! | `_trace` | `trace_id`, `span_id` and `flags` of the enqueuing span, in Graphile Worker's format |
//! | `_timeout_ms` | the timeout |
//! | `_value` | the whole job, if it is not an object or has one of these four keys itself |

mod mismatch;

use std::time::{Duration, SystemTime};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

const MAX_PAYLOAD_BYTES: usize = 1 << 20;

const CRON: &str = "_cron";
const TRACE: &str = "_trace";
const TIMEOUT: &str = "_timeout_ms";
const VALUE: &str = "_value";

/// A stored payload, taken apart.
pub(crate) struct Payload {
    /// The job itself, which [`decode`] deserializes.
    pub(crate) value: Value,
    pub(crate) metadata: Metadata,
}

/// The metadata that is stored in a payload beside the job's fields.
#[derive(Debug, Clone, Default)]
pub(crate) struct Metadata {
    entries: Map<String, Value>,
}

impl Metadata {
    pub(crate) fn new(timeout: Option<Duration>, trace: Option<Value>) -> Self {
        let mut entries = Map::new();
        if let Some(timeout) = timeout {
            let millis = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
            entries.insert(TIMEOUT.into(), millis.max(1).into());
        }
        if let Some(trace) = trace {
            entries.insert(TRACE.into(), trace);
        }
        Self { entries }
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        let millis = self.entries.get(TIMEOUT)?.as_u64()?;
        Some(Duration::from_millis(millis))
    }

    pub(crate) fn trace(&self) -> Option<&Value> {
        self.entries.get(TRACE)
    }

    pub(crate) fn cron_time(&self) -> Option<SystemTime> {
        let text = self.entries.get(CRON)?.get("ts")?.as_str()?;
        let time: Timestamp = text.parse().ok()?;
        time.try_into().ok()
    }
}

/// Returns the text to store, or an error if `job` cannot be stored and read back.
pub(crate) fn write<J: Serialize + DeserializeOwned>(
    job: &J,
    metadata: Metadata,
) -> Result<String> {
    let is_reserved = |key: &String| [CRON, TRACE, TIMEOUT, VALUE].contains(&key.as_str());
    let mut fields = match serde_json::to_value(job).context("its payload is not JSON")? {
        Value::Object(fields) if !fields.keys().any(is_reserved) => fields,
        // Arrays are wrapped too, because Graphile Worker concatenates the array payloads of jobs
        // that have the same job key.
        other => Map::from_iter([(VALUE.into(), other)]),
    };
    fields.extend(metadata.entries);
    let payload = Value::Object(fields);
    let text = payload.to_string();
    let size = text.len();
    ensure!(
        size <= MAX_PAYLOAD_BYTES,
        "its payload has {size} bytes, and the limit is {MAX_PAYLOAD_BYTES}"
    );
    ensure!(!has_nul(&payload), "its payload has a NUL, which PostgreSQL cannot store as text");
    // Check that the payload can be read back. A NaN, for example, is written as `null`.
    decode::<J>(read(&text)?.value)?;
    Ok(text)
}

/// Adds the cron time to a payload from [`write()`].
pub(crate) fn with_cron_time(payload: &str, time: SystemTime) -> Result<String> {
    let mut payload: Value = payload.parse()?;
    payload[CRON] = json!({ "ts": Timestamp::try_from(time)?.to_string() });
    Ok(payload.to_string())
}

fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| key.contains('\0') || has_nul(value))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Splits a stored payload into the job's own value and its metadata.
pub(crate) fn read(text: &str) -> Result<Payload> {
    let mut fields = match serde_json::from_str(text).context("its payload cannot be read")? {
        Value::Object(fields) => fields,
        value => return Ok(Payload { value, metadata: Metadata::default() }),
    };
    let entries = [CRON, TRACE, TIMEOUT].into_iter().filter_map(|key| fields.remove_entry(key));
    let metadata = Metadata { entries: entries.collect() };
    let value = fields.remove(VALUE).unwrap_or(Value::Object(fields));
    Ok(Payload { value, metadata })
}

/// Deserializes a job. The error says what is wrong without quoting any value.
pub(crate) fn decode<J: DeserializeOwned>(value: Value) -> Result<J> {
    let is_empty_object = value.as_object().is_some_and(Map::is_empty);
    let error = match serde_path_to_error::deserialize(value) {
        Ok(job) => return Ok(job),
        Err(error) => error,
    };
    // SQL and Node.js enqueue `{}` for a job that has no fields.
    if is_empty_object && let Ok(job) = J::deserialize(Value::Null) {
        return Ok(job);
    }
    bail!("its payload does not fit its type: {}", mismatch::describe::<J>(&error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Mail {
        user: u8,
        kind: Option<Kind>,
        host: Option<std::net::Ipv4Addr>,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Kind {
        Welcome,
    }

    fn open<J: DeserializeOwned>(text: &str) -> Result<J> {
        decode(read(text)?.value)
    }

    #[test]
    fn the_stored_format_is_the_documented_one() {
        let metadata = Metadata::new(Some(Duration::from_secs(2)), Some(json!({ "flags": 1 })));
        let stored: Value = write(&json!({ "user": 7 }), metadata).unwrap().parse().unwrap();
        assert_eq!(stored, json!({ "user": 7, "_timeout_ms": 2000, "_trace": { "flags": 1 } }));
        assert_eq!(write(&(1, 2), Metadata::default()).unwrap(), r#"{"_value":[1,2]}"#);

        let text = r#"{"user":7,"_timeout_ms":5,"_cron":{"ts":"1970-01-01T01:01:00+01:00"}}"#;
        assert_eq!(open::<Mail>(text).unwrap().user, 7);
        let metadata = read(text).unwrap().metadata;
        assert_eq!(metadata.timeout(), Some(Duration::from_millis(5)));
        assert_eq!(metadata.cron_time(), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(60)));
    }

    #[test]
    fn any_value_comes_back_as_it_was() {
        let values =
            json!([null, {}, [], "text", 0.1e-300, { "_value": 1 }, { "_cron": 2, "a": 3 }]);
        for value in values.as_array().unwrap() {
            let text = write(value, Metadata::new(Some(Duration::MAX), None)).unwrap();
            assert_eq!(&open::<Value>(&text).unwrap(), value);
        }
    }

    #[test]
    fn an_empty_object_is_a_job_without_fields() {
        open::<()>("{}").unwrap();
        open::<()>(r#"{"user":1}"#).unwrap_err();
    }

    #[test]
    fn what_could_not_be_stored_or_read_again_is_refused() {
        let refusal =
            |value: Value| format!("{:#}", write(&value, Metadata::default()).unwrap_err());
        assert!(refusal(json!("x".repeat(MAX_PAYLOAD_BYTES))).contains("the limit is 1048576"));
        assert!(refusal(json!({ "a": [{ "b\0": 1 }] })).contains("NUL"));
        let mut nested = json!(1);
        for _ in 0..200 {
            nested = json!([nested]);
        }
        assert!(refusal(nested).contains("recursion"));
        write(&f64::NAN, Metadata::default()).unwrap_err();
    }

    #[test]
    fn text_that_only_looks_like_a_nul_is_stored() {
        write(&r"a backslash and u0000: \u0000".to_owned(), Metadata::default()).unwrap();
    }

    #[test]
    fn an_error_names_the_cause_without_quoting_a_value() {
        for (text, cause) in [
            (r#"{}"#, "missing field `user`"),
            (r#"{"user":"secret, expected secret"}"#, "invalid type, expected u8, in `user`"),
            (r#"{"user":4711}"#, "invalid value, expected u8, in `user`"),
            (r#"{"user":1,"kind":"secret"}"#, "unknown variant, in `kind`"),
            (r#"{"user":1,"host":"secret"}"#, "invalid value, in `host`"),
            (r#"{"user":1,"secret":1}"#, "unknown field"),
        ] {
            let error = open::<Mail>(text).unwrap_err().to_string();
            assert_eq!(error, format!("its payload does not fit its type: {cause}"));
        }
        let of_a_map = open::<std::collections::BTreeMap<String, u8>>(r#"{"secret":-1}"#);
        assert!(of_a_map.unwrap_err().to_string().ends_with("invalid value, expected u8"));
    }
}
