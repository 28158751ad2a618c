//! The setting `metrics.buckets`.

use serde::{Deserialize, Deserializer, de::Error};

/// The upper bounds of a histogram's buckets: a list, or comma-separated numbers in a variable.
#[derive(Debug)]
pub(super) struct Bounds(pub(super) Vec<f64>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    List(Vec<f64>),
    Text(String),
}

impl<'de> Deserialize<'de> for Bounds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let numbers = match Written::deserialize(deserializer) {
            Ok(Written::List(numbers)) => Some(numbers),
            Ok(Written::Text(text)) => parse_numbers(&text),
            Err(_) => None,
        };
        match numbers {
            Some(numbers) if are_rising(&numbers) => Ok(Self(numbers)),
            _ => Err(D::Error::custom("expected numbers in rising order, such as [0.25, 2.5, 25]")),
        }
    }
}

fn parse_numbers(text: &str) -> Option<Vec<f64>> {
    text.trim_matches(['[', ']']).split(',').map(|number| number.trim().parse().ok()).collect()
}

fn are_rising(numbers: &[f64]) -> bool {
    !numbers.is_empty()
        && numbers.iter().all(|number| number.is_finite())
        && numbers.is_sorted_by(|earlier, later| earlier < later)
}
