//! Finding the names that a project's source reads as a `Secret`.
//!
//! Types are not resolved, so every doubt counts towards masking: any type that mentions `Secret`
//! is taken to be one.

use std::{collections::BTreeSet, mem};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Attribute, Expr, Ident, Lit, Member,
    ext::IdentExt as _,
    visit_mut::{self, VisitMut},
};

/// Words of the source: identifiers, or the names of keys.
type Words = BTreeSet<String>;

/// The names of secrets, each [`without_case`].
#[derive(Debug, Default)]
pub(super) struct SecretNames {
    /// The fields, variables and keys that are given a secret type.
    pub(super) declared: Words,
    /// Every word in code that mentions a secret type and cannot be parsed: the inside of a macro,
    /// or a file with a syntax error.
    pub(super) suspected: Words,
}

/// Names that stand for a type, or for a value of a type.
struct Binding {
    names: Words,
    /// The identifiers in the type, or in the code that makes the value.
    mentions: Words,
}

/// What the source says, before it is known which of its types are secret.
#[derive(Default)]
struct Facts {
    /// Aliases and newtypes.
    types: Vec<Binding>,
    values: Vec<Binding>,
    unparsed: Vec<Words>,
    /// The keys that the current statement has read so far.
    keys_read: Words,
}

impl SecretNames {
    pub(super) fn in_sources(sources: &[String]) -> Self {
        let mut names = Self::default();
        // A project that has no secret need not be parsed.
        if !sources.iter().any(|source| source.contains("Secret")) {
            return names;
        }
        let mut facts = Facts::default();
        for source in sources {
            match syn::parse_file(source) {
                Ok(mut file) => facts.visit_file_mut(&mut file),
                Err(_) => facts.add_unparsed(source),
            }
        }
        let secret_types = facts.secret_types();
        for value in facts.values.iter().filter(|value| !value.mentions.is_disjoint(&secret_types))
        {
            names.declared.extend(value.names.iter().map(|name| without_case(name)));
        }
        for words in facts.unparsed.iter().filter(|words| !words.is_disjoint(&secret_types)) {
            names.suspected.extend(words.iter().map(|word| without_case(word)));
        }
        names
    }
}

impl Facts {
    /// `Secret`, and each type that wraps or renames a secret type.
    fn secret_types(&self) -> Words {
        let mut secret = Words::from(["Secret".to_owned()]);
        loop {
            let known = secret.len();
            for wrapper in &self.types {
                if !wrapper.mentions.is_disjoint(&secret) {
                    secret.extend(wrapper.names.iter().cloned());
                }
            }
            if secret.len() == known {
                return secret;
            }
        }
    }

    fn add_type(&mut self, name: &Ident, mentions: Words) {
        self.types.push(Binding { names: Words::from([name.to_string()]), mentions });
    }

    fn add_value(&mut self, name: &Ident, mentions: Words) {
        self.values.push(Binding { names: Words::from([name.unraw().to_string()]), mentions });
    }

    fn add_unparsed(&mut self, code: &str) {
        let all: Vec<_> = words(code).collect();
        let mentions: Words = all.iter().map(ToString::to_string).collect();
        // Any type that it declares may wrap any type that it mentions.
        let declarations =
            all.array_windows().filter(|[keyword, _]| matches!(*keyword, "struct" | "type"));
        let names = declarations.map(|[_, name]| name.to_string()).collect();
        self.types.push(Binding { names, mentions: mentions.clone() });
        self.unparsed.push(mentions);
    }

    /// Notes the last part of the key in a call such as `settings("bank.pin")`.
    fn add_key_read(&mut self, first_argument: Option<&Expr>) {
        if let Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(key), .. })) = first_argument {
            self.keys_read.extend(key.value().rsplit('.').next().map(String::from));
        }
    }

    /// Visits `node`, and binds the keys that it reads to every type that it mentions.
    fn visit_reader<T: ToTokens>(&mut self, node: &mut T, visit: fn(&mut Self, &mut T)) {
        let outer = mem::take(&mut self.keys_read);
        visit(self, node);
        let names = mem::replace(&mut self.keys_read, outer);
        if !names.is_empty() {
            self.values.push(Binding { names, mentions: identifiers(node) });
        }
    }
}

// `VisitMut` changes nothing here. It stands in for `Visit`, which would need a second build of syn.
impl VisitMut for Facts {
    fn visit_item_type_mut(&mut self, alias: &mut syn::ItemType) {
        self.add_type(&alias.ident, identifiers(&alias.ty));
    }

    fn visit_impl_item_type_mut(&mut self, alias: &mut syn::ImplItemType) {
        self.add_type(&alias.ident, identifiers(&alias.ty));
    }

    fn visit_use_rename_mut(&mut self, import: &mut syn::UseRename) {
        self.add_type(&import.rename, Words::from([import.ident.to_string()]));
    }

    fn visit_item_struct_mut(&mut self, item: &mut syn::ItemStruct) {
        for field in item.fields.iter().filter(|field| field.ident.is_none()) {
            self.add_type(&item.ident, identifiers(&field.ty));
        }
        visit_mut::visit_item_struct_mut(self, item);
    }

    fn visit_field_mut(&mut self, field: &mut syn::Field) {
        if let Some(name) = &field.ident {
            let mut names = other_names(&field.attrs);
            names.insert(name.unraw().to_string());
            self.values.push(Binding { names, mentions: identifiers(&field.ty) });
        }
    }

    /// A typed variable or parameter.
    fn visit_pat_type_mut(&mut self, typed: &mut syn::PatType) {
        let names = identifiers(&typed.pat);
        self.values.push(Binding { names, mentions: identifiers(&typed.ty) });
    }

    fn visit_item_static_mut(&mut self, item: &mut syn::ItemStatic) {
        self.add_value(&item.ident, identifiers(&item.ty));
        self.visit_reader(item, visit_mut::visit_item_static_mut);
    }

    /// A field in a struct expression, such as `pin: Secret::from(text)`.
    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        if let Member::Named(name) = &field.member {
            self.add_value(name, identifiers(&field.expr));
        }
        self.visit_reader(field, visit_mut::visit_field_value_mut);
    }

    fn visit_stmt_mut(&mut self, statement: &mut syn::Stmt) {
        self.visit_reader(statement, visit_mut::visit_stmt_mut);
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut syn::ExprMethodCall) {
        if is_reader(&call.method) || call.turbofish.is_some() {
            self.add_key_read(call.args.first());
        }
        visit_mut::visit_expr_method_call_mut(self, call);
    }

    fn visit_expr_call_mut(&mut self, call: &mut syn::ExprCall) {
        if let Expr::Path(function) = &*call.func
            && let Some(last) = function.path.segments.last()
            && (is_reader(&last.ident) || !last.arguments.is_none())
        {
            self.add_key_read(call.args.first());
        }
        visit_mut::visit_expr_call_mut(self, call);
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        self.add_unparsed(&call.tokens.to_string());
    }
}

/// Whether a function is named like `App::settings` or `Config::section`.
fn is_reader(function: &Ident) -> bool {
    let name = function.to_string();
    name.ends_with("settings") || name.ends_with("section")
}

/// The strings in a field's attributes, where serde's `rename` and `alias` give it other names.
fn other_names(attributes: &[Attribute]) -> Words {
    let mut names = Words::new();
    for list in attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok()) {
        for token in flatten(list.tokens.clone()) {
            if let TokenTree::Literal(literal) = token
                && let Lit::Str(name) = Lit::new(literal)
            {
                names.insert(name.value());
            }
        }
    }
    names
}

fn identifiers(syntax: &impl ToTokens) -> Words {
    let mut found = Words::new();
    for token in flatten(syntax.to_token_stream()) {
        if let TokenTree::Ident(identifier) = token {
            found.insert(identifier.unraw().to_string());
        }
    }
    found
}

/// Replaces each pair of brackets by the tokens inside it.
fn flatten(tokens: TokenStream) -> Vec<TokenTree> {
    let mut flat = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) => flat.extend(flatten(group.stream())),
            other => flat.push(other),
        }
    }
    flat
}

/// Splits text into the pieces that could be the name of a key or of a type.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    pieces.filter(|piece| !piece.is_empty())
}

/// The same for `api_key`, `api-key` and `apiKey`.
pub(super) fn without_case(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}
