//! The cases in `cases/*.txt`.
//!
//! A case begins with `### TITLE`. Its next line lists every finding that is wrong or not checked,
//! as `wrong:RULE` and `not_checked:RULE`, or is `sound`. It ends in `fixed` if `--fix` must mend all
//! that is wrong. Otherwise `--fix` must change nothing. Each file follows a line `--- PATH`, and is
//! laid over a new [`Shop`].

use std::collections::BTreeSet;

use crate::project::Shop;

/// A container that is sound, to which a case adds lines. `POD` stands for this in a file.
const POD: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - name: shop
          image: example.com/team/shop:1
          startupProbe: {httpGet: {path: /health/ready, port: web}}";

/// Follows a pod with a Service named `shop`, whose list of ports the case has to close.
const SERVICE: &str = "---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: shop}, ports: [{name: http, port: 80, targetPort: web}";

/// A sound Dockerfile that installs curl.
const CURL: &str = r#"--- Dockerfile
FROM debian
RUN apt-get update && apt-get install -y curl
COPY . .
ENV IGO_ENV=production
CMD ["./shop"]"#;

/// A sound unit, to which a case adds lines.
const UNIT: &str = "--- shop.service
[Service]
Type=notify
WorkingDirectory=/srv/shop
Environment=IGO_ENV=production
ExecStart=/srv/shop/shop";

/// Runs one case, and describes what went wrong if anything did.
fn fault_in(case: &str) -> Option<String> {
    let (head, files) = case.split_once("\n--- ").unwrap();
    let (title, expected) = head.split_once('\n').unwrap();
    let files: Vec<_> = files.split("\n--- ").map(|file| file.split_once('\n').unwrap()).collect();
    let shop = Shop::new();
    for (name, text) in &files {
        shop.write(name, &format!("{text}\n"));
    }

    let wanted: BTreeSet<_> =
        expected.split(' ').filter(|word| word.contains(':')).map(String::from).collect();
    let found = shop.examine();
    let left = shop.fix();
    let is_unchanged = files.iter().all(|(name, text)| shop.read(name) == format!("{text}\n"));
    let is_mended = left.iter().all(|problem| !problem.starts_with("wrong"));
    let is_fix_right = if expected.ends_with("fixed") { is_mended } else { is_unchanged };
    if found == wanted && is_fix_right {
        return None;
    }
    Some(format!("{title}: found {found:?}, then {left:?}, unchanged: {is_unchanged}"))
}

fn run(cases: &str) {
    let mut cases = cases.to_owned();
    for (name, text) in [("POD", POD), ("SERVICE", SERVICE), ("CURL", CURL), ("UNIT", UNIT)] {
        cases = cases.replace(&format!("\n{name}"), &format!("\n{text}"));
    }
    let faults: Vec<_> = cases.split("### ").skip(1).filter_map(fault_in).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn dockerfiles() {
    run(include_str!("cases/docker.txt"));
}

#[test]
fn compose() {
    run(include_str!("cases/compose.txt"));
}

#[test]
fn kubernetes() {
    run(include_str!("cases/kubernetes.txt"));
}

#[test]
fn systemd_and_pm2() {
    run(include_str!("cases/hosts.txt"));
}
