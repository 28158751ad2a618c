//! Merges metrics and renames labels in Prometheus's text format.

use std::collections::HashSet;

/// Joins igo's metrics and the app's. A metric name may appear only once, so if both use a name,
/// the app's metric is kept. This relies on the exporter ending each family with a blank line.
pub(super) fn merge(own: &str, apps: &str) -> String {
    let taken: HashSet<_> = apps.split_inclusive("\n\n").filter_map(name).collect();
    let is_free = |family: &&str| name(family).is_none_or(|name| !taken.contains(name));
    own.split_inclusive("\n\n").filter(is_free).chain([apps]).collect()
}

fn name(family: &str) -> Option<&str> {
    family.lines().find_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
}

/// Adds the prefix `exported_` to each label in `names`, as Prometheus does in a scrape.
pub(super) fn rename_labels(text: &str, names: &[&str]) -> String {
    let mut renamed = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (mut in_value, mut is_escaped) = (false, false);
        for (at, c) in line.char_indices() {
            renamed.push(c);
            in_value ^= c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            let begins_label = matches!(c, '{' | ',') && !in_value && !line.starts_with('#');
            if begins_label
                && line[at + 1..].split_once('=').is_some_and(|it| names.contains(&it.0))
            {
                renamed += "exported_";
            }
        }
    }
    renamed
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
        let [a, own_b, apps_b] =
            ["a gauge\na 1", "b gauge\nb 1", "b counter\nb 2"].map(|it| format!("# TYPE {it}\n\n"));
        assert_eq!(merge(&format!("{own_b}{a}"), &apps_b), a + &apps_b);
    }
}
