//! Dockerfiles: which of them build the app, and how each would run it.

mod files;
mod stages;

use std::rc::Rc;

use super::{
    Reading, health,
    image::{Build, Image},
};
use crate::{
    model::{Deployment, Manager, Probe, ProbeKind, Route, RouteKind, Value},
    source::Source,
    survey::Kind,
};

pub(super) use self::stages::build;

/// Returns a deployment for each Dockerfile that builds the app. `users` are the other deployments,
/// which may run these images.
pub(super) fn read(reading: &Reading<'_>, users: &[Deployment]) -> Vec<Deployment> {
    let files = reading.files(Kind::Dockerfile);
    files.iter().filter_map(|source| deployment(reading, source, users)).collect()
}

fn deployment(
    reading: &Reading<'_>,
    source: &Rc<Source>,
    users: &[Deployment],
) -> Option<Deployment> {
    let image = reading.parsed(source, build(reading, source, &usual_build(reading, source)))?;
    if !image.is_the_app(reading) {
        // A Compose file may build the app from an earlier stage.
        let mut commands = users.iter().filter_map(|user| user.process.command.place());
        if commands.all(|command| command.source.name != source.name) {
            reading.pass_over(source);
        }
        return None;
    }
    let place = image.place.clone()?;
    let sets_a_port = |user: &Deployment| {
        let set = ["PORT", "IGO_HTTP__PORT"].map(|name| user.process.variables.get(name));
        set.iter().filter_map(Value::place).any(|at| at.source.name != source.name)
    };
    let other_listener = users.iter().any(sets_a_port).then_some("another file sets the port");
    let manager = Manager::Image { is_used: !users.is_empty() };
    let mut deployment = Deployment::new(manager, place, image.run(Value::Absent, Value::Absent));
    let exposed = Route::new(RouteKind::Mention, "EXPOSE names", image.exposed);
    deployment.routes.push(Route { other_listener, ..exposed });
    let probe = health::probe(ProbeKind::Container, &image.health_check, &image.process.variables);
    deployment.probes.extend(probe.map(|probe| Probe { other_listener, ..probe }));
    deployment.side_commands.push(image.health_check);
    Some(deployment)
}

/// How `source` is built if no other file says so. The context is the project's folder. It is the
/// workspace's root if the Dockerfile runs Cargo, and names the project's folder by its path from there.
fn usual_build(reading: &Reading<'_>, source: &Source) -> Build {
    let workspace_root = || {
        let root = reading.project.workspace().ok()??.root;
        let folder = reading.project.root.strip_prefix(&root).ok()?.to_str()?;
        let names_folder = !folder.is_empty() && source.text.contains(&format!("{folder}/"));
        (names_folder && source.text.contains("cargo ")).then_some(root)
    };
    Build { context: workspace_root().unwrap_or_default(), ..Build::default() }
}

/// Returns the image to assume for a deployment that refers to its image only by name.
pub(super) fn project_image(reading: &Reading<'_>) -> Image {
    let mut images = Vec::new();
    for file in reading.survey.found.iter().filter(|file| file.kind == Kind::Dockerfile) {
        if let Ok(image) = build(reading, &file.source, &usual_build(reading, &file.source))
            && image.is_the_app(reading)
        {
            images.push((file.source.name.to_string_lossy(), image));
        }
    }
    let for_production = images.iter().find(|(name, _)| name.contains("prod"));
    let plainly_named = images.iter().find(|(name, _)| !name.contains(['/', '.']));
    let only = images.first().filter(|_| images.len() == 1);
    match for_production.or(plainly_named).or(only) {
        Some((_, image)) => image.clone(),
        None => Image::default(),
    }
}
