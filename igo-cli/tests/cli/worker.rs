//! A project without `http`.

use crate::folder::{Folder, assert_has};

const FILES: [&str; 5] =
    ["Cargo.toml", "README.md", "Dockerfile", "compose.yaml", "deploy/kubernetes.yaml"];

#[test]
fn nothing_says_that_a_worker_serves() {
    for options in ["", "--bare --features jobs,cache,metrics"] {
        let project = Folder::project(&format!("--no-default-features {options}"));
        for file in FILES {
            let text = project.read(file);
            for part in ["kind: Service", "EXPOSE", "3000", "serves http", "port: http"] {
                assert!(!text.contains(part), "{file} has {part}");
            }
        }
        project.succeed("doctor --strict");
    }
}

#[test]
fn switching_http_gives_the_files_of_a_project_that_was_born_so() {
    for options in ["", "--bare"] {
        let service = Folder::project(options);
        let worker = Folder::project(&format!("--no-default-features {options}"));
        let project = Folder::project(options);
        for (words, expected) in [("disable http", &worker), ("enable http", &service)] {
            assert!(!project.succeed(words).contains("warning"));
            for file in FILES {
                assert_eq!(project.read(file), expected.read(file));
            }
        }
    }
}

#[test]
fn a_worker_that_begins_to_serve_gets_the_port_of_its_own_settings() {
    let project = Folder::project("--no-default-features");
    project.edit("igo.toml", "port = 3000", "port = 8080");
    project.add_bom_and_crlf("Dockerfile");
    project.succeed("enable http");
    assert_has(&project.read("Dockerfile"), "EXPOSE 8080\r\n");
    project.succeed("doctor --strict");
}

#[test]
fn an_edited_file_is_kept_and_the_lines_that_it_lacks_are_printed() {
    let project = Folder::project("--no-default-features");
    project.edit("deploy/kubernetes.yaml", "replicas: 3", "replicas: 5");
    project.edit("Dockerfile", "USER", "EXPOSE 3000\nUSER");
    let before = project.read("deploy/kubernetes.yaml");
    let shown = project.succeed("enable http");
    assert_eq!(project.read("deploy/kubernetes.yaml"), before);
    assert_has(&shown, "deploy/kubernetes.yaml differs from the template");
    assert_has(&shown, "  ports:\n+            - name: http\n+              containerPort: 3000\n");
    assert_has(&shown, "+kind: Service");
    assert!(!shown.contains("Dockerfile"), "{shown}");
}

#[test]
fn the_doctor_moves_the_probes_of_an_edited_file_to_the_admin_port() {
    let project = Folder::project("");
    project.edit("deploy/kubernetes.yaml", "replicas: 3", "replicas: 5");
    assert_has(&project.succeed("disable http"), "-kind: Service");
    assert_has(&project.fail("doctor"), "readinessProbe asks on port http, where nothing listens");
    project.succeed("doctor --fix");
    assert!(!project.read("deploy/kubernetes.yaml").contains("port: http"));
}
