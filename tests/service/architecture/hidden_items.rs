//! There is one API for everybody. What only igo's crates need is in a module `__private`.

use syn::{
    Attribute, File, Item, Meta, Visibility,
    visit::{self, Visit},
};

use super::source::crates;

#[test]
fn nothing_is_hidden_but_a_crates_private_module() {
    let mut wrong = Vec::new();
    for krate in crates() {
        for (path, module) in &krate.modules {
            let private_module = private_module_attributes(&module.syntax);
            let name = krate.full_name(path);
            if private_module.is_some() && !path.is_empty() {
                wrong.push(format!("{name} has a __private, which belongs in the crate's root"));
            }
            if private_module.is_some_and(|attributes| !attributes.iter().any(hides)) {
                wrong.push(format!("{name}__private is not hidden"));
            }
            let allowed = usize::from(private_module.is_some());
            if count_hidden(&module.syntax) > allowed {
                wrong.push(format!("{name} hides something other than __private"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The attributes of the file's `pub mod __private`, if it has one.
fn private_module_attributes(file: &File) -> Option<&[Attribute]> {
    for item in &file.items {
        if let Item::Mod(module) = item
            && module.ident == "__private"
            && matches!(module.vis, Visibility::Public(_))
        {
            return Some(&module.attrs);
        }
    }
    None
}

/// Whether this is `#[doc(hidden)]`.
fn hides(attribute: &Attribute) -> bool {
    let Meta::List(list) = &attribute.meta else { return false };
    list.path.is_ident("doc") && list.tokens.to_string() == "hidden"
}

fn count_hidden(file: &File) -> usize {
    struct Counter {
        hidden: usize,
    }

    impl Visit<'_> for Counter {
        fn visit_attribute(&mut self, attribute: &Attribute) {
            if hides(attribute) {
                self.hidden += 1;
            }
        }
    }

    let mut counter = Counter { hidden: 0 };
    visit::visit_file(&mut counter, file);
    counter.hidden
}
