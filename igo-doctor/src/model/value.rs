//! Values that were read from a file, with where they are written or why they are unknown.

use crate::source::Place;

/// A value that was read from a file. An unknown value is never treated as the default.
#[derive(Debug, Clone, Default)]
pub(crate) enum Value<T> {
    Known(T, Origin),
    #[default]
    Absent,
    Unknown(Doubt),
}

/// Where a known value is written, and in what form.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) place: Place,
    pub(crate) form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// The value is written at that place, and nothing else uses it.
    Literal,
    /// The value is written at that place and also used elsewhere, as with a YAML anchor.
    Shared,
    /// The value is computed from variables or other files, so no single place holds it.
    Derived,
}

/// Why something cannot be known.
#[derive(Debug, Clone)]
pub(crate) struct Doubt {
    pub(crate) place: Place,
    pub(crate) reason: String,
}

/// Where a missing key can be added: the new value goes between `before` and `after`.
#[derive(Debug, Clone)]
pub(crate) struct Gap {
    pub(crate) place: Place,
    pub(crate) before: String,
    pub(crate) after: String,
}

/// A key in the process manager's file, which `--fix` can change or add.
#[derive(Debug, Clone)]
pub(crate) struct Field<T> {
    pub(crate) key: &'static str,
    pub(crate) value: Value<T>,
    pub(crate) gap: Option<Gap>,
}

impl<T> Field<T> {
    /// A field that `--fix` cannot add if it is absent.
    pub(crate) fn without_gap(key: &'static str, value: Value<T>) -> Self {
        Self { key, value, gap: None }
    }
}

impl Doubt {
    pub(crate) fn new(place: &Place, reason: impl Into<String>) -> Self {
        Self { place: place.clone(), reason: reason.into() }
    }
}

impl<T> Value<T> {
    pub(crate) fn at(value: T, place: &Place, form: Form) -> Self {
        Self::Known(value, Origin { place: place.clone(), form })
    }

    pub(crate) fn unknown(place: &Place, reason: impl Into<String>) -> Self {
        Self::Unknown(Doubt::new(place, reason))
    }

    pub(crate) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value, _) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn doubt(&self) -> Option<&Doubt> {
        match self {
            Self::Unknown(doubt) => Some(doubt),
            _ => None,
        }
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        match self {
            Self::Known(_, Origin { place, .. }) | Self::Unknown(Doubt { place, .. }) => {
                Some(place)
            }
            Self::Absent => None,
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_absent() { other } else { self }
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T, Origin) -> Value<U>) -> Value<U> {
        match self {
            Self::Known(value, origin) => next(value, origin),
            Self::Absent => Value::Absent,
            Self::Unknown(doubt) => Value::Unknown(doubt),
        }
    }

    /// Returns the value as one that is written at `place`, where `--fix` must not change it.
    pub(crate) fn derived_at(self, place: &Place) -> Self {
        self.and_then(|value, _| Self::at(value, place, Form::Derived))
    }

    /// Converts a known value. If `convert` fails, the value becomes unknown, with a reason that
    /// says it is not `expected`.
    pub(crate) fn read<U>(self, expected: &str, convert: impl FnOnce(T) -> Option<U>) -> Value<U> {
        self.and_then(|value, origin| match convert(value) {
            Some(value) => Value::Known(value, origin),
            None => Value::unknown(&origin.place, format!("this is not {expected}")),
        })
    }
}

impl Value<String> {
    pub(crate) fn port(self) -> Value<u16> {
        self.read("a port's number", |text| text.parse().ok())
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.known().is_some_and(|known| known == text)
    }
}
