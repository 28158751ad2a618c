//! What the doctor says about one thing.

use serde::Serialize;

use super::{
    model::{Doubt, Field, Form, Origin, Value},
    source::Place,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Wrong,
    NotChecked,
    /// Advice, which fails nothing and is not counted.
    Note,
    Sound,
}

#[derive(Debug, Clone)]
pub(super) struct Finding {
    pub(super) verdict: Verdict,
    /// The rule's name, such as `grace`.
    pub(super) rule: &'static str,
    pub(super) place: Place,
    pub(super) what: String,
    /// What would follow from it, or what to do about it.
    pub(super) why: String,
    pub(super) fix: Option<Edit>,
}

/// New text for a place.
#[derive(Debug, Clone)]
pub(super) struct Edit {
    pub(super) place: Place,
    pub(super) text: String,
    /// For a lower bound, such as a grace period: of two edits at one place the higher wins.
    pub(super) minimum: Option<u128>,
}

impl Finding {
    pub(super) fn new(
        verdict: Verdict,
        rule: &'static str,
        place: &Place,
        what: impl Into<String>,
    ) -> Self {
        Self {
            verdict,
            rule,
            place: place.clone(),
            what: what.into(),
            why: String::new(),
            fix: None,
        }
    }

    pub(super) fn not_checked(rule: &'static str, what: &str, doubt: &Doubt) -> Self {
        Self::new(Verdict::NotChecked, rule, &doubt.place, what).because(&doubt.reason)
    }

    pub(super) fn because(self, why: impl Into<String>) -> Self {
        Self { why: why.into(), ..self }
    }

    pub(super) fn fixed_by(self, fix: Option<Edit>) -> Self {
        Self { fix, ..self }
    }
}

impl Origin {
    /// Replaces a literal that nothing else uses.
    pub(super) fn replace(&self, text: impl ToString) -> Option<Edit> {
        let edit = Edit { place: self.place.clone(), text: text.to_string(), minimum: None };
        (self.form == Form::Literal).then_some(edit)
    }
}

impl<T> Field<T> {
    /// Replaces the value, or adds the key.
    pub(super) fn set(&self, text: impl ToString) -> Option<Edit> {
        match (&self.value, &self.gap) {
            (Value::Known(_, origin), _) => origin.replace(text),
            (Value::Absent, Some(gap)) => {
                let text = format!("{}{}{}", gap.before, text.to_string(), gap.after);
                Some(Edit { place: gap.place.clone(), text, minimum: None })
            }
            _ => None,
        }
    }

    /// The same for a lower bound. Raising one harms nobody who shares it.
    pub(super) fn raise(&self, minimum: u128, text: String) -> Option<Edit> {
        let edit = match &self.value {
            Value::Known(_, Origin { place, form: Form::Shared }) => {
                Edit { place: place.clone(), text, minimum: None }
            }
            _ => self.set(text)?,
        };
        Some(Edit { minimum: Some(minimum), ..edit })
    }
}
