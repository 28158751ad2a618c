//! The crates as `cargo package` makes them.

use std::fs;

use igo_tests::succeed;

use crate::workshop::Workshop;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
#[ignore = "compiles igo again: use tests/run --deploy"]
fn the_packaged_command_generates_the_same_project() {
    let workshop = Workshop::enter();
    let (sources, unpacked) = (workshop.snapshot("to-package"), workshop.root.join("unpacked"));
    let mut package = workshop.cargo("package --no-verify --allow-dirty");
    for name in [
        "igo-core",
        "igo-telemetry",
        "igo-http",
        "igo-db",
        "igo-cache",
        "igo-jobs",
        "igo-test",
        "igo-cli",
    ] {
        package.args(["--package", name]);
    }
    succeed(package.current_dir(&sources));
    fs::create_dir(&unpacked).unwrap();
    for name in ["igo-core", "igo-cli"] {
        let archive = sources.join(format!("target/package/{name}-{VERSION}.crate"));
        succeed(workshop.command("tar", "-xmzf").arg(archive).current_dir(&unpacked));
    }
    fs::remove_dir_all(sources).unwrap();

    let root = format!(
        "workspace = {{ resolver = '3', members = ['igo-cli-{VERSION}'] }}\n\
         patch.crates-io.igo-core.path = 'igo-core-{VERSION}'\n"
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
