//! Merges metrics and renames labels in Prometheus's text format.

use std::collections::HashSet;

/// Joins igo's metrics and the app's. A metric name may appear only once, so if both use a name,
/// the app's metric is kept.
pub(super) fn merge(own: &str, apps: &str) -> String {
    let taken: HashSet<_> = families(apps).filter_map(family_name).collect();
    let mut merged = String::with_capacity(own.len() + apps.len());
    for family in families(own) {
        let is_replaced = family_name(family).is_some_and(|name| taken.contains(name));
        if !is_replaced {
            merged.push_str(family);
        }
    }
    merged.push_str(apps);
    merged
}

/// The exporter ends each family with a blank line.
fn families(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive("\n\n")
}

fn family_name(family: &str) -> Option<&str> {
    let declaration = family.lines().find_map(|line| line.strip_prefix("# TYPE "))?;
    declaration.split(' ').next()
}

/// Adds the prefix `exported_` to each label in `names`, as Prometheus does in a scrape.
pub(super) fn rename_labels(text: &str, names: &[&str]) -> String {
    let mut renamed = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.starts_with('#') {
            renamed.push_str(line);
        } else {
            push_sample(&mut renamed, line, names);
        }
    }
    renamed
}

/// Where a character of a sample's line stands.
#[derive(Clone, Copy)]
enum Place {
    Outside,
    InValue,
    AfterBackslash,
}

/// Appends a line such as `name{a="1",b="2"} 3`, with the labels in `names` renamed.
fn push_sample(renamed: &mut String, line: &str, names: &[&str]) {
    let mut place = Place::Outside;
    for (index, character) in line.char_indices() {
        renamed.push(character);
        match (place, character) {
            (Place::Outside, '{' | ',') => {
                if let Some((label, _)) = line[index + 1..].split_once('=')
                    && names.contains(&label)
                {
                    renamed.push_str("exported_");
                }
            }
            (Place::Outside, '"') | (Place::AfterBackslash, _) => place = Place::InValue,
            (Place::InValue, '"') => place = Place::Outside,
            (Place::InValue, '\\') => place = Place::AfterBackslash,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_labels_name_is_renamed() {
        let text = |job| {
            format!(
                "# HELP a x,job=y\na{{{job}=\"1\",b=\"\\\",job=\\\\\",{job}=\"2\",jobs=\"3\"}} 1\n"
            )
        };
        assert_eq!(rename_labels(&text("job"), &["job"]), text("exported_job"));
    }

    #[test]
    fn a_family_that_the_app_has_too_stands_once() {
        let own_a = "# TYPE a gauge\na 1\n\n";
        let own_b = "# TYPE b gauge\nb 1\n\n";
        let apps_b = "# TYPE b counter\nb 2\n\n";
        assert_eq!(merge(&format!("{own_b}{own_a}"), apps_b), format!("{own_a}{apps_b}"));
    }
}
