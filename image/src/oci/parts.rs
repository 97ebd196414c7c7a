//! An image taken apart, and the format of `docker save`.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Digest, Image, Layer, PATH_VARIABLE, Process};
use crate::pins::Arch;

/// An image's configuration and layers.
#[derive(Clone, Debug)]
pub struct Parts {
    config: Bytes,
    layers: Vec<Bytes>,
}

const MANIFEST: &str = "manifest.json";

/// What an archive says of one of its images.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    config: PathBuf,
    layers: Vec<PathBuf>,
    repo_tags: Option<Vec<String>>,
}

/// The names of the images in an archive of any size that `docker save` wrote.
pub fn tags(archive: impl Read + Seek) -> io::Result<Vec<String>> {
    for entry in tar::Archive::new(archive).entries_with_seek()? {
        // The library's message would quote the bytes of a file that is no archive.
        let entry = entry.map_err(|_| io::Error::other("it is no tar file"))?;
        if entry.path()?.ends_with(MANIFEST) {
            let images: Vec<Manifest> = serde_json::from_reader(entry)?;
            return Ok(images.into_iter().filter_map(|it| it.repo_tags).flatten().collect());
        }
    }
    Err(io::Error::other(format!("it has no {MANIFEST}")))
}

impl Parts {
    /// Of an image whose whole file system is the tar archive `layer`.
    pub fn new(layer: Bytes, process: &Process) -> Self {
        let mut run = json!(process);
        run["Env"] = json!([PATH_VARIABLE]);
        let config = json!({
            "architecture": Arch::HOST.name(),
            "os": "linux",
            "config": run,
            "rootfs": { "type": "layers", "diff_ids": [diff_id(&layer)] },
        });
        Self { config: config.to_string().into(), layers: vec![layer] }
    }

    /// Of the only image in an archive that `docker save` wrote.
    pub fn read(archive: impl Read) -> io::Result<Self> {
        let (mut files, mut links) = (HashMap::new(), HashMap::new());
        for entry in tar::Archive::new(archive).entries()? {
            let (mut entry, mut content) = (entry?, Vec::new());
            let path = entry.path()?.into_owned();
            // A layer that an image has twice is a link to `../ID/layer.tar` the second time.
            if let Some(target) = entry.link_name()? {
                links.insert(path.clone(), target.strip_prefix("..").unwrap_or(&target).to_owned());
            }
            entry.read_to_end(&mut content)?;
            files.insert(path.strip_prefix(".").unwrap_or(&path).to_owned(), Bytes::from(content));
        }
        let file = |path: &Path| {
            let found = files.get(links.get(path).map_or(path, PathBuf::as_path)).cloned();
            found.ok_or_else(|| io::Error::other(format!("it has no {}", path.display())))
        };
        let manifests: Vec<Manifest> = serde_json::from_slice(&file(Path::new(MANIFEST))?)?;
        let [Manifest { config, layers, .. }] = &manifests[..] else {
            return Err(io::Error::other(format!("it has {} images, not one", manifests.len())));
        };
        let layers = layers.iter().map(|it| file(it)).collect::<io::Result<_>>()?;
        Ok(Self { config: file(config)?, layers })
    }

    /// With the files of the tar archive `layer` on top.
    pub fn under(mut self, layer: Bytes) -> io::Result<Self> {
        let mut config: Value = serde_json::from_slice(&self.config)?;
        let ids = config.pointer_mut("/rootfs/diff_ids").and_then(Value::as_array_mut);
        ids.ok_or_else(|| io::Error::other("its configuration lists no layers"))?
            .push(diff_id(&layer));
        if let Some(history) = config["history"].as_array_mut() {
            history.push(json!({ "created_by": "lab" }));
        }
        self.layers.push(layer);
        Ok(Self { config: config.to_string().into(), ..self })
    }

    /// The image's id, which covers all its content.
    pub fn id(&self) -> Digest {
        Digest::of(&self.config)
    }

    /// Put together under a name.
    pub fn image(self, reference: String) -> Image {
        let names: Vec<_> = (0..self.layers.len()).map(|index| format!("{index}.tar")).collect();
        let manifest =
            json!([{ "Config": "config.json", "RepoTags": [reference], "Layers": names }]);
        let mut archive = Layer::default();
        archive.file("config.json", self.config).file(MANIFEST, manifest.to_string());
        for (name, layer) in names.iter().zip(self.layers) {
            archive.file(name, layer);
        }
        Image { reference, archive: archive.tar() }
    }
}

fn diff_id(layer: &Bytes) -> Value {
    format!("sha256:{}", Digest::of(layer)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_keeps_its_id_through_an_archive_until_a_layer_is_added() {
        let [base, top] = ["old", "new"].map(|it| Layer::default().program("/a", it).tar());
        let made = Parts::new(base.clone(), &Process::default());
        let read = Parts::read(&made.clone().image("localhost/a:1".into()).archive[..]).unwrap();
        assert_eq!(read.id(), made.id());

        let both = read.under(top.clone()).unwrap();
        let config: Value = serde_json::from_slice(&both.config).unwrap();
        assert_eq!(config["rootfs"]["diff_ids"], json!([diff_id(&base), diff_id(&top)]));
        assert_eq!(both.layers, [base, top]);
    }

    #[test]
    fn a_tar_archive_that_is_no_image_is_refused() {
        let error = Parts::read(&Layer::default().file("/a", "").tar()[..]).unwrap_err();
        assert_eq!(error.to_string(), "it has no manifest.json");
    }
}
