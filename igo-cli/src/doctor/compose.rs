//! A Compose file.

use std::time::Duration;

use anyhow::Result;

use super::{
    exam::{Exam, Variables, replace},
    yaml::{self, Node},
};
use crate::settings::{Settings, seconds_up};

const GRACE: &str = "stop_grace_period";
const DEFAULT_GRACE: &str = "10s";

pub(super) fn check(exam: &mut Exam<'_>) -> Result<()> {
    let documents = yaml::parse(exam.text)?;
    let services = documents.iter().filter_map(|yaml| Node::new(yaml, exam.text).get("services"));
    for (name, service) in services.flat_map(Node::entries).collect::<Vec<_>>() {
        let variables = variables(service);
        let context = service.text("build").or_else(|| service.text("build.context"));
        let is_ours = context.is_some_and(|folder| matches!(folder.as_str(), "." | "./"))
            || service.text("image").is_some_and(|image| exam.names_the_app(&image))
            || variables.contains_key("IGO_ENV");
        if !is_ours {
            continue;
        }
        let settings = exam.container_settings(name.at(), variables)?;
        check_grace(exam, service, settings.kill_time());
        if let Some(signal) = service.get("stop_signal") {
            exam.stop_signal(signal.range(), &signal.scalar().unwrap_or_default());
        }
        if exam.serves_http() {
            check_ports(exam, service, &settings);
        }
    }
    Ok(())
}

/// A mapping, or a list of `NAME=value`.
fn variables(service: Node<'_>) -> Variables {
    let mapped = service.get("environment").into_iter().flat_map(Node::entries);
    let mapped = mapped.filter_map(|(name, value)| name.scalar().zip(value.scalar()));
    let listed = service.list("environment").filter_map(|item| {
        item.scalar()?.split_once('=').map(|(name, value)| (name.into(), value.into()))
    });
    mapped.chain(listed).collect()
}

fn check_grace(exam: &mut Exam<'_>, service: Node<'_>, needed: Duration) {
    let grace = service.text(GRACE).unwrap_or(DEFAULT_GRACE.into());
    let Ok(allowed) = humantime::parse_duration(&grace) else {
        return exam.unreadable(service.place_of(GRACE), GRACE);
    };
    let fix = service.set(GRACE, format_args!("{}s", seconds_up(needed)));
    exam.kill_time(service.place_of(GRACE), GRACE, (allowed, needed), fix);
}

/// In `[HOST:]PUBLISHED:TARGET`, one target has to be the app's port.
fn check_ports(exam: &mut Exam<'_>, service: Node<'_>, settings: &Settings) {
    let http = settings.get("http.port");
    let target = |port: Node<'_>| {
        let text = port.text("target").or_else(|| port.scalar())?;
        text.trim_end_matches("/tcp").rsplit(':').next()?.parse::<u16>().ok().map(|n| n.to_string())
    };
    let mut targets: Vec<_> = service.list("ports").map(|port| (port, target(port))).collect();
    targets.retain(|(_, target)| target.as_deref() != Some(settings.get("admin.port")));
    let Some((first, number)) = targets.first() else { return };
    exam.reachable(first.at(), settings, "http");

    let may_fit = targets.iter().any(|(_, target)| target.as_ref().is_none_or(|n| n == http));
    if let (false, Some(number)) = (may_fit, number) {
        let range = first.get("target").unwrap_or(*first).range();
        let start = exam.text[range.clone()].rfind(number).map(|offset| range.start + offset);
        let fix = start.and_then(|start| replace(start..start + number.len(), http));
        let what = format!("this publishes port {number}, and http.port is {http}");
        exam.problem(first.at(), what, "Every request would be refused.", fix);
    }
}
