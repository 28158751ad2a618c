//! The serde deserializer for settings.
//!
//! A variable is only text, so the field that reads it decides what it is: `"007"` is a number for a
//! `u16`, and stays as it is for a `String`. The reader also notes which keys were read as durations,
//! and which were skipped.

use std::{cell::RefCell, iter};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
    value::{MapAccessDeserializer, MapDeserializer},
};
use toml::{Table, Value};

use super::{
    Config, Origin, Source, duration,
    refusal::{Problem, Refusal},
    tree,
};

/// A section, as the type that has read it.
pub(super) struct Reading<T> {
    pub(super) value: T,
    /// The keys that turned out to be durations.
    pub(super) durations: Vec<String>,
}

/// Reads a section. A missing one reads as an empty one, and a key that `T` skips is refused.
pub(super) fn read<T: DeserializeOwned>(
    config: &Config,
    section: &str,
) -> Result<Reading<T>, Refusal> {
    let mut merged = Table::new();
    for source in &config.sources {
        let table = match source {
            Source::File(_, table) => table.clone(),
            Source::Value(key, entry) => tree::nest(key, entry.value.as_str().into()),
        };
        tree::merge(&mut merged, table);
    }
    let value = tree::take(merged, section).unwrap_or_else(|| Table::new().into());

    let notes = RefCell::default();
    let reader = Reader { key: section.to_owned(), value, config, notes: &notes };
    let value = T::deserialize(reader)?;
    let Notes { durations, ignored } = notes.into_inner();
    match ignored.first() {
        Some(key) => Err(Refusal::from(Problem::Ignored).at(key)),
        None => Ok(Reading { value, durations }),
    }
}

#[derive(Default)]
struct Notes {
    durations: Vec<String>,
    ignored: Vec<String>,
}

/// The value at one dotted key.
struct Reader<'a> {
    key: String,
    value: Value,
    config: &'a Config,
    notes: &'a RefCell<Notes>,
}

impl Reader<'_> {
    fn child(&self, name: &str, value: Value) -> Self {
        Self { key: format!("{}.{name}", self.key), value, config: self.config, notes: self.notes }
    }

    /// The text of the variable at this key. An empty one stays a string, which a list refuses, so
    /// that it counts as unset.
    fn variable_text(&self) -> Option<&str> {
        let entry = self.config.entries.get(&self.key)?;
        match entry.origin {
            Origin::File(_) => None,
            Origin::Variable(_) if entry.value.is_empty() => None,
            Origin::Variable(_) | Origin::Code => Some(&entry.value),
        }
    }

    fn read_number<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let Some(text) = self.value.as_str().map(str::trim) else {
            return self.deserialize_any(visitor);
        };
        if let Ok(whole) = text.parse() {
            visitor.visit_u64(whole)
        } else if let Ok(negative) = text.parse() {
            visitor.visit_i64(negative)
        } else if let Ok(fraction) = text.parse()
            && text.contains('.')
        {
            visitor.visit_f64(fraction)
        } else {
            self.deserialize_any(visitor)
        }
    }
}

/// Implements each of these methods with `read_number`.
macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
            self.read_number(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match &self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Datetime(time) => visitor.visit_string(time.to_string()),
            Value::Array(items) => visitor.visit_seq(Items { list: &self, items, next: 0 }),
            Value::Table(table) => visitor.visit_map(Fields::of(&self, table)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let written = match &self.value {
            Value::String(text) => text.to_ascii_lowercase(),
            other => other.to_string(),
        };
        match written.as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => Err(expected("true or false")),
        }
    }

    numbers! {
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_f32 deserialize_f64
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        if name == duration::TYPE_NAME {
            self.notes.borrow_mut().durations.push(self.key.clone());
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refusal> {
        if let Some(text) = self.variable_text() {
            self.value = Value::Array(tree::parse_list(text));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Refusal> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match (&self.value, fields) {
            (Value::Table(_) | Value::Array(_), _) => self.deserialize_any(visitor),
            // toml's own `Datetime` reads itself as a struct with its text in one field.
            (Value::Datetime(time), [field]) => {
                visitor.visit_map(MapDeserializer::new(iter::once((*field, time.to_string()))))
            }
            _ => Err(expected("a section with keys")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match &self.value {
            Value::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Integer(index) if let Ok(index) = u32::try_from(*index) => {
                visitor.visit_enum(index.into_deserializer())
            }
            Value::Table(table) => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields::of(&self, table)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        self.notes.borrow_mut().ignored.push(self.key);
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct map identifier
    }
}

fn expected(what: &str) -> Refusal {
    Problem::Expected(what.to_owned()).into()
}

struct Items<'a> {
    list: &'a Reader<'a>,
    items: &'a [Value],
    next: usize,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Refusal;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Refusal> {
        let Some(item) = self.items.get(self.next) else { return Ok(None) };
        let reader = self.list.child(&self.next.to_string(), item.clone());
        self.next += 1;
        read_with(seed, reader).map(Some)
    }
}

struct Fields<'a> {
    section: &'a Reader<'a>,
    fields: toml::map::Iter<'a, String, Value>,
    /// The value of the field whose name was read last.
    current: Option<Reader<'a>>,
}

impl<'a> Fields<'a> {
    fn of(section: &'a Reader<'a>, table: &'a Table) -> Self {
        Self { section, fields: table.iter(), current: None }
    }
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Refusal> {
        let Some((name, value)) = self.fields.next() else { return Ok(None) };
        let field = self.current.insert(self.section.child(name, value.clone()));
        let name = seed.deserialize(name.as_str().into_deserializer());
        name.map(Some).map_err(|refusal: Refusal| refusal.at(&field.key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        read_with(seed, self.current.take().expect("serde reads a name before its value"))
    }
}

fn read_with<'de, S: DeserializeSeed<'de>>(
    seed: S,
    reader: Reader<'_>,
) -> Result<S::Value, Refusal> {
    let key = reader.key.clone();
    seed.deserialize(reader).map_err(|refusal| refusal.at(&key))
}
