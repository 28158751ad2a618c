//! Explains why a payload does not deserialize, without quoting the payload.

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, Visitor},
    forward_to_deserialize_any,
};
use serde_path_to_error::{Error, Segment};

/// Serde's messages quote the value that they refuse, so only their fixed parts are kept.
pub(crate) fn describe<J: DeserializeOwned>(error: &Error<serde_json::Error>) -> String {
    let message = error.inner().to_string();
    let kind = |kinds: &[&'static str]| kinds.iter().copied().find(|it| message.starts_with(it));
    let cause = if message.starts_with("missing field") {
        message.clone()
    } else if let Some(kind) = kind(&["invalid type", "invalid value", "invalid length"])
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        format!("{kind}, expected {expected}")
    } else {
        kind(&["unknown field", "unknown variant"]).unwrap_or("invalid value").into()
    };
    // Only the struct's own field names are shown. Any other key may belong to a map, and so be
    // user data.
    let mut fields: &[&str] = &[];
    let _it_has_no_value_to_give = J::deserialize(FieldNames(&mut fields));
    match error.path().iter().next() {
        Some(Segment::Map { key }) if fields.contains(&key.as_str()) => {
            format!("{cause}, in `{key}`")
        }
        _ => cause,
    }
}

/// A deserializer that only records the field names that a struct asks for.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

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
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
