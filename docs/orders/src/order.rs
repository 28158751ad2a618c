//! What an order is, and what makes one valid.

use serde::{Deserialize, Serialize};

/// An order, as clients and the webhook see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Its number. A receiver can use it to spot a repeated webhook.
    pub id: i64,
    /// What was ordered.
    pub item: String,
    /// How many.
    pub quantity: i32,
    /// The price of them all. An old order has none until the backfill has run.
    pub total_cents: Option<i64>,
}

/// The body of `POST /orders`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    /// What to order.
    pub item: String,
    /// How many.
    pub quantity: i32,
    /// The price of one.
    pub unit_cents: i32,
}

impl NewOrder {
    /// Every rule that this order breaks, in words for the client.
    pub fn problems(&self) -> Vec<&'static str> {
        let mut problems = Vec::new();
        if self.item.trim().is_empty() || self.item.chars().count() > 200 {
            problems.push("item must have 1 to 200 characters, and not be blank");
        }
        if self.item.contains(char::is_control) {
            problems.push("item must have no control characters");
        }
        if !(1..=1000).contains(&self.quantity) {
            problems.push("quantity must be from 1 to 1000");
        }
        if self.unit_cents < 0 {
            problems.push("unit_cents must not be negative");
        }
        problems
    }
}
