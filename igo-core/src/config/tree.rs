//! Converts between what variables hold, which is dotted keys and text, and TOML's values.

use toml::{Table, Value};

/// Every value that is not a table, with its dotted key.
pub(super) fn leaves(table: &Table) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (name, value) in table {
        match value {
            Value::Table(inner) => {
                for (key, leaf) in leaves(inner) {
                    found.push((format!("{name}.{key}"), leaf));
                }
            }
            leaf => found.push((name.clone(), leaf)),
        }
    }
    found
}

/// A table that holds only `value`, at the dotted `key`.
pub(super) fn nest(key: &str, value: Value) -> Table {
    let (name, value) = match key.split_once('.') {
        Some((first, rest)) => (first, Value::Table(nest(rest, value))),
        None => (key, value),
    };
    Table::from_iter([(name.to_owned(), value)])
}

/// Merges the tables that both have. Any other value of `later` replaces that of `earlier`.
pub(super) fn merge(earlier: &mut Table, later: Table) {
    for (name, value) in later {
        match (earlier.get_mut(&name), value) {
            (Some(Value::Table(earlier)), Value::Table(later)) => merge(earlier, later),
            (_, value) => {
                earlier.insert(name, value);
            }
        }
    }
}

/// Takes out the value at the dotted `key`.
pub(super) fn take(mut table: Table, key: &str) -> Option<Value> {
    let Some((first, rest)) = key.split_once('.') else { return table.remove(key) };
    match table.remove(first)? {
        Value::Table(inner) => take(inner, rest),
        _ => None,
    }
}

/// Parses a TOML array, or else splits the text at commas and newlines.
pub(super) fn parse_list(text: &str) -> Vec<Value> {
    if let Ok(Value::Array(items)) = text.trim().parse() {
        return items;
    }
    let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    items.map(Value::from).collect()
}
