//! An archive of images, as `docker save` writes one. The node has no registry to pull from.
//!
//! An image is laid out like the last stage of the generated Dockerfile. In place of Debian it has
//! only the libraries that its programs need, since the node unpacks slowly.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use igo_tests::succeed;
use serde_json::{Value, json};

pub(crate) struct Archive {
    folder: PathBuf,
    manifest: Vec<Value>,
}

/// A tar file in the archive, which is named after its SHA-256.
pub(crate) struct Layer {
    digest: String,
}

impl Archive {
    /// Collects the archive's files in `folder`, which must not exist yet.
    pub(crate) fn new(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        Self { folder, manifest: Vec::new() }
    }

    /// A layer with `programs` in `/usr/local/bin`, and with their libraries.
    pub(crate) fn programs(&self, programs: &[PathBuf]) -> Layer {
        self.layer(|root| {
            let bin = root.join("usr/local/bin");
            fs::create_dir_all(&bin).unwrap();
            for program in programs {
                let copy = bin.join(program.file_name().unwrap());
                succeed(Command::new("strip").arg(program).arg("-o").arg(copy));
                let linked = succeed(Command::new("ldd").arg(program));
                let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
                succeed(Command::new("cp").args(["-L", "--parents"]).args(libraries).arg(root));
            }
        })
    }

    /// A layer with the project's settings and migrations in `/app`, as they are now.
    pub(crate) fn settings_and_migrations(&self, project: &Path) -> Layer {
        self.layer(|root| {
            let app = root.join("app");
            fs::create_dir(&app).unwrap();
            let files = ["igo.toml", "igo.production.toml", "migrations"];
            succeed(Command::new("cp").arg("-R").args(files).arg(app).current_dir(project));
        })
    }

    pub(crate) fn add_image(&mut self, name: &str, layers: &[&Layer], command: &[&str]) {
        let digests: Vec<_> = layers.iter().map(|layer| layer.digest.as_str()).collect();
        let ids: Vec<_> = digests.iter().map(|digest| format!("sha256:{digest}")).collect();
        let config = json!({
            "os": "linux",
            "architecture": "amd64",
            "config": {
                "Cmd": command,
                "Env": ["PATH=/usr/local/bin", "IGO_ENV=production"],
                "User": "10001:10001",
                "WorkingDir": "/app",
            },
            "rootfs": { "type": "layers", "diff_ids": ids },
        });
        let file = format!("{}.json", self.manifest.len());
        fs::write(self.folder.join(&file), config.to_string()).unwrap();
        self.manifest.push(json!({ "RepoTags": [name], "Config": file, "Layers": digests }));
    }

    /// Writes the archive beside its folder, and gives its path.
    pub(crate) fn finish(self) -> PathBuf {
        fs::write(self.folder.join("manifest.json"), json!(self.manifest).to_string()).unwrap();
        let archive = self.folder.with_extension("tar");
        pack(&self.folder, &archive);
        archive
    }

    fn layer(&self, fill: impl FnOnce(&Path)) -> Layer {
        let root = tempfile::tempdir().unwrap();
        fill(root.path());
        let draft = self.folder.join("draft");
        pack(root.path(), &draft);
        let checksum = succeed(Command::new("sha256sum").arg(&draft));
        let (digest, _) = checksum.split_once(' ').unwrap();
        fs::rename(draft, self.folder.join(digest)).unwrap();
        Layer { digest: digest.to_owned() }
    }
}

fn pack(folder: &Path, archive: &Path) {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--owner=0", "--group=0", "--mode=a+rX", "--file"]).arg(archive);
    succeed(tar.arg(".").current_dir(folder));
}
