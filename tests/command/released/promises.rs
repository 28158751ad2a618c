//! What a crate promises its users, with one line of text for each promise.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex_lite::Regex;
use serde_json::Value;

/// A program cannot name these on stable Rust.
const UNSTABLE_TRAITS: [&str; 2] = ["core::Freeze for", "core::UnsafeUnpin for"];

pub(super) type Promises = BTreeSet<String>;

/// The old promises that are gone. One that has only lost its `where` clause still holds.
pub(super) fn broken<'a>(old: &'a Promises, new: &'a Promises) -> Vec<&'a str> {
    let is_wider_now = |line: &str| {
        line.split_once(" where ").is_some_and(|(signature, _)| new.contains(signature))
    };
    old.difference(new).map(String::as_str).filter(|line| !is_wider_now(line)).collect()
}

/// The Cargo features of a package, from the output of `cargo metadata`.
pub(super) fn of_features(metadata: &Value, name: &str) -> Promises {
    let package = list(&metadata["packages"]).iter().find(|package| package["name"] == name);
    let features = package.expect(name)["features"].as_object().unwrap();
    features.keys().map(|feature| format!("feature {feature}")).collect()
}

/// Every public item with its signature, every trait implementation, and every closed list, from
/// rustdoc's JSON. That leaves out what is `#[doc(hidden)]`.
pub(super) fn of_items(file: &Path) -> Promises {
    let mut promises = Promises::new();

    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true);
    for item in api.build().unwrap().items() {
        let line = as_a_caller_sees(&item.to_string());
        if !UNSTABLE_TRAITS.iter().any(|name| line.contains(name)) {
            promises.insert(line);
        }
    }

    let docs: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let index = &docs["index"];
    let items = index.as_object().unwrap().values();
    promises.extend(items.filter_map(|item| closed_list(item, index)));
    promises
}

/// Takes out of a signature what no caller can depend on.
fn as_a_caller_sees(line: &str) -> String {
    static OWN_PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"^(#\S+ )*pub ([a-z]+ )*[\w:]+"));
    static INNER_MODULES: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(\w+)::(?:[a-z_]\w*::)+([A-Z])"));
    static PARAMETER_NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"(\(|, )\w+: "));
    static PRIVATE_FIELDS: LazyLock<Regex> = LazyLock::new(|| regex(r"\(_(, _)*\)$"));
    static RETURNS_FUTURE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^pub fn (.*) -> impl core::Future<Output = (.*)> \+ core::Send$"));

    // The item's own path is public. The types in its signature are named by where they are defined.
    let (path, rest) = line.split_at(OWN_PATH.find(line).map_or(0, |path| path.end()));
    let rest = INNER_MODULES.replace_all(rest, "$1::$2");
    let rest = PARAMETER_NAME.replace_all(&rest, "$1");
    let rest = PRIVATE_FIELDS.replace_all(&rest, "");
    RETURNS_FUTURE.replace_all(&format!("{path}{rest}"), "pub async fn $1 -> $2").into_owned()
}

/// The members that a user's `match`, struct literal or `impl` must name, so that one more is a break.
fn closed_list(item: &Value, index: &Value) -> Option<String> {
    if list(&item["attrs"]).contains(&"non_exhaustive".into()) {
        return None;
    }
    let (kind, inner) = item["inner"].as_object()?.iter().next()?;
    let ids = match kind.as_str() {
        "enum" => &inner["variants"],
        "trait" => &inner["items"],
        _ => fields_if_all_are_public(inner)?,
    };
    let members = list(ids).iter().map(|id| &index[id.to_string()]);
    let required = members.filter(|member| member["inner"]["function"]["has_body"] != true);
    let names: BTreeSet<_> = required.filter_map(|member| member["name"].as_str()).collect();
    Some(format!("{kind} {} has exactly {names:?}", item["name"]))
}

/// The named fields of a struct or of a variant.
fn fields_if_all_are_public(inner: &Value) -> Option<&Value> {
    let shape = inner["kind"].get("plain").or(inner["kind"].get("struct"))?;
    if shape["has_stripped_fields"] == true {
        return None;
    }
    Some(&shape["fields"])
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
