//! Password files, and certificates that are renewed.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use igo_core::StartError;
use igo_db::Db;
use igo_tests::{Certificates, Postgres, eventually};

use crate::fixtures::{Embedded, settings};

fn try_open(url: &str) -> Result<Embedded<Db>, StartError> {
    Embedded::try_start(settings().set("db.main.url", url), async |app| Db::open(app, "main").await)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_files_line_names_a_socket_by_its_folder() {
    let mut postgres = Postgres::start();
    postgres.sql("create role app login password 'right'");
    postgres.authenticate_by("local all app md5");
    let folder = postgres.folder().display().to_string();
    let passfile = postgres.folder().join("pgpass");
    let url = format!(
        "postgres:///postgres?host={folder}&port={}&user=app&passfile={}",
        postgres.address.port(),
        passfile.display()
    );
    for (lines, psql_connects, igo_connects) in [
        ("FOLDER:*:*:app:right", true, true),
        ("localhost:*:*:app:wrong\nFOLDER:*:*:app:right", true, true),
        ("/elsewhere:*:*:app:right", false, false),
        // Earlier releases looked for this line alone.
        ("localhost:*:*:app:right", false, true),
    ] {
        fs::write(&passfile, lines.replace("FOLDER", &folder)).unwrap();
        fs::set_permissions(&passfile, fs::Permissions::from_mode(0o600)).unwrap();
        let psql = Command::new("psql").args(["-Xw", "-c", "select", &url]).output().unwrap();
        assert_eq!(psql.status.success(), psql_connects, "{lines}");
        assert_eq!(try_open(&url).is_ok(), igo_connects, "{lines}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_renewed_certificate_and_root_are_used_for_the_next_connection() {
    let mut postgres = Postgres::start_with_tls();
    postgres.sql("alter system set ssl_ca_file = '../ca.crt'");
    postgres.authenticate_by("hostssl all all all md5 clientcert=verify-ca");
    let folder = postgres.folder().to_owned();
    let query = "sslmode=verify-ca&sslrootcert=~/ca.crt&sslcert=~/server.crt&sslkey=~/server.key";
    let query = query.replace('~', folder.to_str().unwrap());
    let app = try_open(&format!("{}?{query}", postgres.url())).unwrap();

    postgres.crash(|| Certificates::write(&folder));
    eventually("it reconnects", || app.run(app.state.execute("select 1", &[])).is_ok());
}
