//! Certificates that have expired, are about to, or are of a kind that rustls refuses.

use std::{
    fs,
    net::TcpStream,
    path::Path,
    time::{Duration, SystemTime},
};

use igo_tests::{Certificates, Wire, assert_has};
use tempfile::TempDir;

use crate::fixtures::Specimen;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    Certificates::write(folder.path());
    folder
}

fn spawn(folder: &Path) -> Specimen {
    let file = |name| folder.join(name).display().to_string();
    Specimen::spawn(&[
        ("IGO_HTTP__TLS__CERT", &file("server.crt")),
        ("IGO_HTTP__TLS__KEY", &file("server.key")),
    ])
}

/// Whether a client accepts the certificate that is being served.
fn is_trusted(specimen: &Specimen, folder: &Path) -> bool {
    let stream = TcpStream::connect(specimen.address_after("listening on https://")).unwrap();
    Wire::with(stream, Some(Certificates::client(folder, None).into())).is_ok()
}

#[test]
fn a_certificate_that_is_not_valid_now_does_not_replace_a_good_one() {
    let folder = certificates();
    let specimen = spawn(folder.path());
    assert!(is_trusted(&specimen, folder.path()));
    let now = SystemTime::now();
    for (from, until, said) in [
        (now - 2 * DAY, now - DAY, "server.crt expired at"),
        (now + DAY, now + 2 * DAY, "server.crt is not valid until"),
        (now, now - DAY, "server.crt expires before it begins"),
    ] {
        Certificates::renew(folder.path(), from, until);
        specimen.wait_for(said);
        assert!(is_trusted(&specimen, folder.path()), "{said}");
    }
    assert_eq!(specimen.log().matches("WARN igo: keeping the old certificate").count(), 3);
}

#[test]
fn a_certificate_that_came_early_is_used_once_it_is_valid() {
    let folder = certificates();
    let specimen = spawn(folder.path());
    specimen.wait_for("listening on");
    let now = SystemTime::now();
    Certificates::renew(folder.path(), now + Duration::from_secs(5), now + DAY);
    specimen.wait_for("now using the new certificate");
    assert!(is_trusted(&specimen, folder.path()));
}

#[test]
fn a_certificate_that_has_expired_is_served_with_a_warning_until_it_is_renewed() {
    let folder = certificates();
    let now = SystemTime::now();
    Certificates::renew(folder.path(), now - 2 * DAY, now - DAY);
    let specimen = spawn(folder.path());
    assert_has(&specimen.wait_for("WARN igo: the certificate in"), &["server.crt expired at"]);
    assert!(!is_trusted(&specimen, folder.path()));

    Certificates::renew(folder.path(), now, now + DAY);
    specimen.wait_for("now using the new certificate");
    assert!(is_trusted(&specimen, folder.path()));
}

#[test]
fn a_certificate_near_the_end_of_its_life_is_a_warning() {
    let folder = certificates();
    let now = SystemTime::now();
    for (age, warnings) in [(DAY, 0), (85 * DAY, 1)] {
        Certificates::renew(folder.path(), now - age, now + 5 * DAY);
        let mut specimen = spawn(folder.path());
        specimen.wait_for("listening on");
        assert_eq!(specimen.stop().matches("server.crt expires soon").count(), warnings);
    }
}

#[test]
fn a_certificate_that_expires_while_it_is_in_use_is_a_warning() {
    let folder = certificates();
    let now = SystemTime::now();
    Certificates::renew(folder.path(), now - DAY, now + Duration::from_secs(3));
    spawn(folder.path()).wait_for("server.crt expired at");
}

#[test]
fn a_short_rsa_key_is_named_as_such() {
    let folder = certificates();
    let make = "req -x509 -nodes -newkey rsa:1024 -subj /CN=a -keyout server.key -out server.crt";
    Certificates::openssl(folder.path(), make);
    assert_has(&spawn(folder.path()).expect_exit(1), &["server.key is not supported", "2048"]);
}

#[test]
fn a_version_1_certificate_is_named_as_such() {
    // Whether openssl writes version 1 depends on its release, so the field is changed by hand.
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    let folder = certificates();
    Certificates::openssl(folder.path(), "x509 -in server.crt -outform der -out server.der");
    let file = folder.path().join("server.der");
    let mut der = fs::read(&file).unwrap();
    let field = der.windows(5).position(|bytes| bytes == VERSION_3).unwrap();
    der[field + 4] = 0;
    fs::write(file, der).unwrap();
    Certificates::openssl(folder.path(), "x509 -in server.der -inform der -out server.crt");
    assert_has(&spawn(folder.path()).expect_exit(1), &["server.crt is not X.509 version 3"]);
}
