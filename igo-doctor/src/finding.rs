//! Findings, each of which is the result of one check, and the edits that fix them.

use serde::Serialize;

use crate::{
    model::{Doubt, Field, Form, Origin, Value},
    source::Place,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Wrong,
    NotChecked,
    /// Advice. It never fails the check, and the summary does not count it.
    Note,
    Sound,
}

#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) verdict: Verdict,
    /// The rule's name, such as `grace`.
    pub(crate) rule: &'static str,
    pub(crate) place: Place,
    pub(crate) what: String,
    /// The consequence of the problem, or what to do about it.
    pub(crate) why: String,
    pub(crate) fix: Option<Edit>,
}

/// The text that replaces a range of a file.
#[derive(Debug, Clone)]
pub(crate) struct Edit {
    pub(crate) place: Place,
    pub(crate) text: String,
    /// Set if the value is a lower bound, such as a grace period. When two edits change the same
    /// place, the one with the higher minimum wins.
    pub(crate) minimum: Option<u128>,
}

impl Finding {
    pub(crate) fn new(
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

    pub(crate) fn wrong(rule: &'static str, place: &Place, what: impl Into<String>) -> Self {
        Self::new(Verdict::Wrong, rule, place, what)
    }

    pub(crate) fn note(rule: &'static str, place: &Place, what: impl Into<String>) -> Self {
        Self::new(Verdict::Note, rule, place, what)
    }

    pub(crate) fn not_checked(rule: &'static str, what: &str, doubt: &Doubt) -> Self {
        Self::new(Verdict::NotChecked, rule, &doubt.place, what).because(&doubt.reason)
    }

    pub(crate) fn because(self, why: impl Into<String>) -> Self {
        Self { why: why.into(), ..self }
    }

    pub(crate) fn fixed_by(self, fix: Option<Edit>) -> Self {
        Self { fix, ..self }
    }
}

impl Origin {
    /// Returns an edit that replaces the value, if it is a literal that nothing else uses.
    pub(crate) fn replace(&self, text: impl ToString) -> Option<Edit> {
        let edit = Edit { place: self.place.clone(), text: text.to_string(), minimum: None };
        (self.form == Form::Literal).then_some(edit)
    }
}

impl<T> Field<T> {
    /// Returns an edit that replaces the value, or that adds the key if it is absent.
    pub(crate) fn set(&self, text: impl ToString) -> Option<Edit> {
        match (&self.value, &self.gap) {
            (Value::Known(_, origin), _) => origin.replace(text),
            (Value::Absent, Some(gap)) => {
                let text = format!("{}{}{}", gap.before, text.to_string(), gap.after);
                Some(Edit { place: gap.place.clone(), text, minimum: None })
            }
            _ => None,
        }
    }

    /// Like `set`, for a lower bound. This also edits a shared value, because raising a lower bound
    /// does not harm its other users.
    pub(crate) fn raise(&self, minimum: u128, text: String) -> Option<Edit> {
        let edit = match &self.value {
            Value::Known(_, Origin { place, form: Form::Shared }) => {
                Edit { place: place.clone(), text, minimum: None }
            }
            _ => self.set(text)?,
        };
        Some(Edit { minimum: Some(minimum), ..edit })
    }
}
