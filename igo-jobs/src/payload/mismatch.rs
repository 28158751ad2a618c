//! Explains why a payload does not deserialize, without quoting the payload.

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};
use serde_path_to_error::{Error, Segment};

pub(super) fn describe<J: DeserializeOwned>(error: &Error<serde_json::Error>) -> String {
    let cause = without_values(&error.inner().to_string());
    // Only the struct's own field names are shown. Any other key may belong to a map, and so be
    // user data.
    match error.path().iter().next() {
        Some(Segment::Map { key }) if field_names::<J>().contains(&key.as_str()) => {
            format!("{cause}, in `{key}`")
        }
        _ => cause,
    }
}

/// Serde's messages quote the value that they refuse, so only their fixed parts are kept. Nothing
/// is kept of a message that has no known form.
fn without_values(message: &str) -> String {
    if message.starts_with("missing field") {
        return message.to_owned();
    }
    for kind in ["invalid type", "invalid value", "invalid length"] {
        if message.starts_with(kind)
            && let Some((_, expected)) = message.rsplit_once(", expected ")
        {
            return format!("{kind}, expected {expected}");
        }
    }
    for kind in ["unknown field", "unknown variant"] {
        if message.starts_with(kind) {
            return kind.to_owned();
        }
    }
    "invalid value".to_owned()
}

/// Returns the names of the fields of `J`, or none if it is not a struct.
fn field_names<J: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    // This fails, since the deserializer has no value to give.
    let _ = J::deserialize(FieldNames { names: &mut names });
    names
}

/// A deserializer that only records the field names that a struct asks for.
struct FieldNames<'a> {
    names: &'a mut &'static [&'static str],
}

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.names = fields;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
