//! Parsing one Compose file, with the variables of the `.env` beside it.

use std::rc::Rc;

use igo_project::DOTENV;

use crate::{
    format::{
        Data, Node,
        interpolate::{Lookup, expand},
        lines::{self, Assignment},
        yaml,
    },
    read::Reading,
    source::Source,
};

pub(super) fn parse(reading: &Reading<'_>, source: &Rc<Source>) -> Option<Node> {
    let dotenv = match reading.sources.open(&source.folder().join(DOTENV)) {
        Ok(dotenv) if source.is_file() => lines::assignments(&dotenv),
        _ => Vec::new(),
    };
    let look_up = |name: &str| {
        let line = dotenv.iter().rfind(|line| line.name == name);
        match line.map(Assignment::unquoted) {
            Some(value) if value.contains('$') => Lookup::Unknown,
            Some(value) => Lookup::Set(value.into()),
            None => Lookup::Unset,
        }
    };
    let scalar = |text: &str| match expand(text, &look_up) {
        Ok(text) => Data::Text(text.into()),
        Err(_) if is_partly_known(text) => Data::Text(text.into()),
        Err(reason) => Data::Unknown(reason.into()),
    };
    reading.parsed(source, yaml::parse(source, &scalar))?.into_iter().next()
}

/// In `NAME=${VALUE}` and `${PUBLISHED}:3000`, the half without a variable is still useful.
fn is_partly_known(text: &str) -> bool {
    let has_known_end = text.contains(['=', ':']) && !text.ends_with('}');
    let has_known_name = text.split_once('=').is_some_and(|(name, _)| !name.contains('$'));
    has_known_end || has_known_name
}
