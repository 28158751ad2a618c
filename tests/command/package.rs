//! The crates as `cargo package` makes them.

use std::fs;

use igo_tests::succeed;

use crate::workshop::Workshop;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The crates that the command is built from.
const COMMAND: [&str; 4] = ["igo-core", "igo-project", "igo-doctor", "igo-cli"];
const OTHERS: [&str; 6] =
    ["igo-telemetry", "igo-http", "igo-db", "igo-cache", "igo-jobs", "igo-test"];

#[test]
#[ignore = "compiles igo again: use tests/run --deploy"]
fn the_packaged_command_generates_the_same_project() {
    let workshop = Workshop::enter();
    let sources = workshop.snapshot("to-package");
    let unpacked = workshop.root.join("unpacked");
    let mut package = workshop.cargo("package --no-verify --allow-dirty");
    for name in COMMAND.into_iter().chain(OTHERS) {
        package.args(["--package", name]);
    }
    succeed(package.current_dir(&sources));
    fs::create_dir(&unpacked).unwrap();
    for name in COMMAND {
        let archive = sources.join(format!("target/package/{name}-{VERSION}.crate"));
        succeed(workshop.command("tar", "-xmzf").arg(archive).current_dir(&unpacked));
    }
    fs::remove_dir_all(sources).unwrap();

    let root = format!(
        "workspace = {{ resolver = '3', members = ['igo-cli-{VERSION}'] }}\n\
         patch.crates-io.igo-core.path = 'igo-core-{VERSION}'\n\
         patch.crates-io.igo-project.path = 'igo-project-{VERSION}'\n\
         patch.crates-io.igo-doctor.path = 'igo-doctor-{VERSION}'\n"
    );
    fs::write(unpacked.join("Cargo.toml"), root).unwrap();
    fs::copy(unpacked.join(format!("igo-cli-{VERSION}/Cargo.lock")), unpacked.join("Cargo.lock"))
        .unwrap();
    succeed(workshop.cargo_for_igo("build").current_dir(&unpacked));

    let packaged = workshop.command(unpacked.join("target/debug/igo"), "new myapp");
    for (mut igo, folder) in [(packaged, "packaged"), (workshop.igo("new myapp"), "installed")] {
        fs::create_dir(unpacked.join(folder)).unwrap();
        succeed(igo.current_dir(unpacked.join(folder)));
    }
    succeed(workshop.command("diff", "-r -x .git packaged installed").current_dir(&unpacked));
}
