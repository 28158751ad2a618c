//! Editing the default features in a project's manifest.

use anyhow::{Context, Result, ensure};
use igo_project::{Feature, Project, TextFile};
use toml_edit::{Array, DocumentMut, Item, Value};

/// Changes the default features, and keeps the list's comments and layout.
pub(crate) fn set(project: &mut Project, feature: Feature, on: bool) -> Result<()> {
    let name = feature.name();
    let can_be_set = project.declares(feature) || feature.is_forwarded();
    ensure!(can_be_set, "Cargo.toml has no feature named {name}");
    if project.has(feature) == on {
        return Ok(());
    }
    if !project.declares(feature) {
        declare_forwarded(project, feature)?;
    }
    let list = project.manifest["features"]["default"].or_insert(Item::Value(Array::new().into()));
    let list = list.as_array_mut().context("features.default in Cargo.toml is not a list")?;
    if on {
        append(list, name);
    }
    while !on && let Some(index) = position(list, name) {
        remove(list, index);
    }
    ensure!(project.has(feature) == on, "another default feature in Cargo.toml turns {name} on");
    Ok(())
}

/// Declares the feature in a project from igo's first release. Such a project either does not
/// mention the feature, or always enables it in its dependency on igo-http.
fn declare_forwarded(project: &mut Project, feature: Feature) -> Result<()> {
    let (name, package) = (feature.name(), feature.package());
    let dependency = project.manifest["dependencies"].as_table_like_mut();
    let dependency = dependency.and_then(|all| all.get_mut(package));
    let dependency =
        dependency.with_context(|| format!("{name} needs a dependency on {package}"))?;
    if let Some(path) = dependency.get("path").and_then(Item::as_str) {
        let theirs = TextFile::read(&project.root.join(path).join("Cargo.toml"))?.text;
        let has_it =
            theirs.parse::<DocumentMut>()?.get("features").and_then(|all| all.get(name)).is_some();
        ensure!(has_it, "this project's copy of igo has no {name} yet. Run `igo upgrade` first");
    }
    let always_on =
        dependency.as_table_like_mut().and_then(|it| it.get_mut("features")?.as_array_mut());
    if let Some(list) = always_on
        && let Some(index) = position(list, name)
    {
        remove(list, index);
    }
    let features = project.manifest.entry("features").or_insert_with(toml_edit::table);
    features[name] = toml_edit::value(Array::from_iter([format!("{package}/{name}")]));
    Ok(())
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
    if let (false, Some(last)) = (list.trailing_comma(), list.iter_mut().last()) {
        tail += last.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default();
        last.decor_mut().set_suffix("");
    }
    tail += list.trailing().as_str().unwrap_or_default();
    list.set_trailing("");
    tail
}

fn append(list: &mut Array, name: &str) {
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
