//! Editing a list of names in a TOML file, without a change to its comments and its layout.

use toml_edit::{Array, Value};

pub(crate) fn append(list: &mut Array, name: &str) {
    let tail = take_tail(list);
    let (before, after) = match (tail.rsplit_once('\n'), list.iter().last()) {
        (Some((comments, closing)), last) => {
            let indent = last.and_then(|last| lead(last).rsplit_once('\n'));
            let indent = indent.map_or("    ", |(_, indent)| indent);
            (format!("{comments}\n{indent}"), format!("\n{closing}"))
        }
        (None, Some(_)) => (" ".into(), tail),
        (None, None) => (tail.clone(), tail),
    };
    list.push_formatted(Value::from(name).decorated(before, ""));
    list.set_trailing(after);
}

pub(crate) fn remove_all(list: &mut Array, name: &str) {
    while let Some(index) = position(list, name) {
        remove(list, index);
    }
}

fn remove(list: &mut Array, index: usize) {
    let tail = take_tail(list);
    let before = lead(&list.remove(index)).to_owned();
    let join = |after: &str| match before.rsplit_once('\n') {
        Some((comments, _)) if after.contains('\n') => format!("{comments}{after}"),
        _ if after.contains('\n') => after.to_owned(),
        _ => before.clone(),
    };
    match list.get_mut(index) {
        Some(next) => {
            let joined = join(lead(next));
            next.decor_mut().set_prefix(joined);
            list.set_trailing(tail);
        }
        None if before.contains('\n') => list.set_trailing(join(&tail)),
        None => list.set_trailing(tail),
    }
}

fn position(list: &Array, name: &str) -> Option<usize> {
    list.iter().position(|item| item.as_str() == Some(name))
}

/// The white space and comments before an item. A comment after a comma belongs to what follows.
fn lead(item: &Value) -> &str {
    item.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default()
}

/// Takes the white space and comments before the closing bracket out of the list.
fn take_tail(list: &mut Array) -> String {
    let mut tail = String::new();
    if !list.trailing_comma()
        && let Some(last) = list.iter_mut().last()
    {
        tail += last.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default();
        last.decor_mut().set_suffix("");
    }
    tail += list.trailing().as_str().unwrap_or_default();
    list.set_trailing("");
    tail
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(list: &str, edit: impl FnOnce(&mut Array)) -> String {
        let mut list: Value = list.parse().unwrap();
        edit(list.as_array_mut().unwrap());
        list.to_string()
    }

    #[test]
    fn adding_and_removing_undo_each_other_in_any_layout() {
        for (without, with) in [
            ("[]", r#"["db"]"#),
            (r#"["http"]"#, r#"["http", "db"]"#),
            (r#"[ "http" ]"#, r#"[ "http", "db" ]"#),
            ("[\n  \"http\", # web\n]", "[\n  \"http\", # web\n  \"db\",\n]"),
            ("[\n\t\"http\" # web\n]", "[\n\t\"http\", # web\n\t\"db\"\n]"),
        ] {
            assert_eq!(edited(without, |list| append(list, "db")), with);
            assert_eq!(edited(with, |list| remove(list, list.len() - 1)), without);
        }
    }

    #[test]
    fn removing_the_first_item_loses_no_comment() {
        assert_eq!(edited(r#"["http", "db"]"#, |list| remove(list, 0)), r#"["db"]"#);
        let list = "[\n  # above\n  \"http\", # beside\n  \"db\",\n]";
        assert_eq!(edited(list, |list| remove(list, 0)), "[\n  # above # beside\n  \"db\",\n]");
    }
}
