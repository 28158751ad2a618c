//! Compose files, with their overrides, `extends`, variables and environment files.

mod file;
mod service;
mod traffic;

use std::{collections::BTreeMap, path::Path, rc::Rc};

use igo_project::DOTENV;

use self::service::{GRACE, Service};
use super::{Reading, image::Image, likeliest};
use crate::{
    finding::Finding,
    format::{Node, lines},
    model::{Deployment, Value},
    survey::Kind,
};

/// The files that Compose reads by itself, in its order of preference.
const BASES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let mut files = Vec::new();
    for source in reading.files(Kind::Compose) {
        match file::parse(reading, &source) {
            Some(file) if !file.named("services").is_empty() => files.push(file),
            _ => reading.pass_over(&source),
        }
    }
    let mut deployments = Vec::new();
    for stack in files.iter().flat_map(|file| Stack::all_of(file, &files)) {
        deployments.extend(stack.read(reading, image));
    }
    deployments
}

/// Compose files that are applied in order.
struct Stack<'a> {
    files: Vec<&'a Node>,
    /// A base file in the same folder, which may or may not be used with them.
    beside: Option<&'a Node>,
}

impl<'a> Stack<'a> {
    /// Returns the stacks that `file` stands for. There is none if it is only a part of another's.
    fn all_of(file: &'a Node, all: &'a [Node]) -> Vec<Self> {
        let stack = |files| Self { files, beside: None };
        let folder = file.place.source.folder();
        let neighbours = || all.iter().filter(|other| other.place.source.folder() == folder);
        let base = BASES.iter().find_map(|name| neighbours().find(|other| name_of(other) == *name));
        match base {
            Some(base) if Rc::ptr_eq(&base.place.source, &file.place.source) => {
                // If a production file is layered on the base file, the base alone is for
                // development, so skip it.
                if neighbours()
                    .any(|other| name_of(other).contains("prod") && is_partial(other, base))
                {
                    return Vec::new();
                }
                match neighbours().find(|other| is_override(other)) {
                    // Compose adds the override by itself, but not after `-f compose.yaml`, and a
                    // server may not have that file. So the base has to be sound by itself too.
                    Some(over) if is_complete(base) => {
                        vec![stack(vec![base]), stack(vec![base, over])]
                    }
                    Some(over) => vec![stack(vec![base, over])],
                    None => vec![stack(vec![base])],
                }
            }
            _ if all.iter().any(|other| extends(other, file)) => Vec::new(),
            Some(_) if is_override(file) => Vec::new(),
            Some(base) if is_partial(file, base) => vec![stack(vec![base, file])],
            beside => vec![Self { files: vec![file], beside }],
        }
    }

    fn read(&self, reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
        let mut services = BTreeMap::<_, Service>::new();
        for file in &self.files {
            for (name, node) in file.named("services") {
                let service = services.entry(name).or_insert_with(|| Service::new(node.clone()));
                service.add(reading, file, node, 0);
            }
        }
        let folder = self.files[0].place.source.folder();
        let mut candidates = Vec::new();
        for (name, service) in &services {
            let built = service.image(reading, folder);
            let likeness = service.likeness(reading, folder, name, built.as_ref());
            let image = built.as_ref().unwrap_or(image).or_unknown(reading, &service.first.place);
            candidates.push((likeness, (name, service, image)));
        }
        let apps = likeliest(candidates);
        for (name, service) in &services {
            if apps.iter().all(|(app, ..)| *app != name) {
                reading.doubt_namesake(name, &service.first);
            }
        }

        let mut deployments = Vec::new();
        for (name, service, image) in apps {
            let mut deployment = service.deployment(reading, folder, &image);
            let environment = deployment.process.variables.get("IGO_ENV");
            if self.is_for_development()
                && (environment.is("development") || environment.is("test"))
                && let Some(place) = environment.place()
            {
                let what = "this is for development, and is left alone";
                reading.report(Finding::note("environment", place, what));
                continue;
            }
            traffic::add(name, &services, &image, &mut deployment);
            self.doubt_grace_from_beside(name, &mut deployment);
            note_urls_from_dotenv(reading, folder, service);
            deployments.push(deployment);
        }
        deployments
    }

    fn is_for_development(&self) -> bool {
        let hints = ["dev", "local", "test", "override"];
        self.files.iter().any(|file| hints.iter().any(|hint| name_of(file).contains(hint)))
    }

    /// Makes the grace period of the service `name` unknown if only the file beside sets it.
    fn doubt_grace_from_beside(&self, name: &str, deployment: &mut Deployment) {
        let inherited =
            self.beside.and_then(|base| base.get("services")?.child(name)?.child(GRACE));
        if let Some(inherited) = inherited
            && let Some(grace) = &mut deployment.grace
            && grace.field.value.is_absent()
        {
            let why = format!(
                "only {} sets it. If the two are used together, run \
                 `docker compose -f … -f … config | igo doctor -`",
                inherited.place
            );
            grace.field.value = Value::unknown(&deployment.place, why);
        }
    }
}

/// Compose takes a variable without a value from the `.env` in which igo keeps those for
/// development.
fn note_urls_from_dotenv(reading: &Reading<'_>, folder: &Path, service: &Service) {
    let Ok(dotenv) = reading.sources.open(&folder.join(DOTENV)) else { return };
    let environment = service.variables("environment");
    for line in lines::assignments(&dotenv) {
        if matches!(line.name.as_str(), "DATABASE_URL" | "REDIS_URL")
            && let Some(Value::Unknown(doubt)) = environment.set.get(&line.name)
        {
            let name = &line.name;
            let what = format!("Compose takes {name} from .env, which `igo run` reads too");
            let why = format!(
                "Production could get the development server. Write \
                 `{name}: ${{PRODUCTION_{name}:-}}`."
            );
            reading.report(Finding::note("environment", &doubt.place, what).because(why));
        }
    }
}

fn name_of(file: &Node) -> &str {
    file.place.source.file_name()
}

fn is_override(file: &Node) -> bool {
    name_of(file).contains("compose.override.")
}

/// Whether a service in `file` extends one in `base`.
fn extends(file: &Node, base: &Node) -> bool {
    file.named("services")
        .iter()
        .any(|(_, service)| service.text("extends.file").ends_with(name_of(base)))
}

/// Whether `file` only makes sense on top of `base`.
fn is_partial(file: &Node, base: &Node) -> bool {
    file.named("services").iter().any(|(name, service)| {
        !has_image(service)
            && base.get("services").is_some_and(|services| services.child(name).is_some())
    })
}

/// Whether Compose can run `file` by itself.
fn is_complete(file: &Node) -> bool {
    file.named("services").iter().all(|(_, service)| has_image(service))
}

fn has_image(service: &Node) -> bool {
    ["image", "build", "extends"].iter().any(|key| service.has(key))
}
