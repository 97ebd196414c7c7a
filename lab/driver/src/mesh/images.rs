//! One of Istio's images, from whatever the user has of it.

use std::{
    error::Error,
    fs::{self, File},
    io::Read,
    path::Path,
};

use bollard::query_parameters::ExportImageOptions;
use bytes::Bytes;
use futures::TryStreamExt;
use lab_image::{
    node::process::libraries,
    oci::{Image, Layer, Parts, Process, archive_of},
    pins::istio_image,
};
use lab_model::MeshImage;

use super::MeshError;
use crate::{
    cluster::{Pauses, has_image, pull},
    host::Engine,
};

type Unusable = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Folder,
    InEngine,
    Archive,
    Binary,
}

/// Where an image is to come from. None of it has been read yet.
pub(super) struct Origin {
    part: MeshImage,
    whole: (String, Form),
    /// A binary that is only a part of its image, and goes on top.
    program: Option<String>,
}

/// The image that [`Origin::find`] leads to.
pub(crate) async fn gather<'a>(
    engine: &Engine,
    part: MeshImage,
    sources: impl IntoIterator<Item = &'a str>,
) -> Result<Image, MeshError> {
    Origin::find(engine, part, sources).await?.read(engine).await
}

impl Origin {
    /// The first of `sources`, or with none the official image. A binary that is only a part of
    /// its image goes on top of the next whole one.
    pub(super) async fn find<'a>(
        engine: &Engine,
        part: MeshImage,
        sources: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, MeshError> {
        let (mut program, what) = (None, in_words(part));
        for source in sources {
            let form = form_of(engine, source).await.map_err(MeshError::unusable(source, &what))?;
            if form != Form::Binary || !matches!(part, MeshImage::Proxy | MeshImage::Cni) {
                return Ok(Self { part, whole: (source.into(), form), program });
            }
            program.get_or_insert(source.into());
        }
        Ok(Self { part, whole: (official(engine, part).await?, Form::InEngine), program })
    }

    pub(super) async fn read(self, engine: &Engine) -> Result<Image, MeshError> {
        let Self { part, whole: (source, form), program } = self;
        let (whole, what) = (read_whole(engine, part, &source, form).await, in_words(part));
        let mut parts = whole.map_err(MeshError::unusable(&source, &what))?;
        if let Some(source) = program {
            let topped =
                layer_of(part, Path::new(&source)).and_then(|it| Ok(parts.under(it.tar())?));
            parts = topped.map_err(MeshError::unusable(&source, &what))?;
        }
        let reference = format!("localhost/lab-istio/{part}:{}", parts.id().short());
        Ok(parts.image(reference))
    }
}

fn in_words(part: MeshImage) -> String {
    format!("Istio's {part} image")
}

/// Has the engine pull it, and gives its reference.
async fn official(engine: &Engine, part: MeshImage) -> Result<String, MeshError> {
    let (pin, missing) =
        (istio_image(part), MeshError::Missing(vec![format!("mesh.images.{part}")]));
    // The private engine has no uplink to pull through.
    if engine.is_private() {
        return Err(missing);
    }
    match pull(engine, &pin, Pauses::default()).await {
        Err(error) if error.is_unavailable() => return Err(missing),
        settled => settled?,
    }
    Ok(pin.reference())
}

async fn form_of(engine: &Engine, source: &str) -> Result<Form, Unusable> {
    let path = Path::new(source);
    if path.is_dir() {
        return Ok(Form::Folder);
    }
    if !path.exists() {
        // The engine takes a path for a malformed name.
        return match has_image(engine, source).await {
            Ok(true) => Ok(Form::InEngine),
            _ => Err("it is neither a file nor an image in the engine".into()),
        };
    }
    let mut magic = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut magic)?;
    Ok(if magic == b"\x7fELF" { Form::Binary } else { Form::Archive })
}

async fn read_whole(
    engine: &Engine,
    part: MeshImage,
    source: &str,
    form: Form,
) -> Result<Parts, Unusable> {
    let path = Path::new(source);
    let layer = match form {
        Form::InEngine => return saved(engine, source).await,
        Form::Archive => {
            return Parts::read(&fs::read(path)?[..]).map_err(|why| {
                format!("it is neither a binary nor an archive from `docker save`: {why}").into()
            });
        }
        Form::Folder => archive_of(path, tar::HeaderMode::Deterministic)?.into(),
        Form::Binary => {
            let mut layer = layer_of(part, path)?;
            for library in libraries(None, &[path]).await? {
                layer.program(&library, fs::read(&library)?);
            }
            layer.tar()
        }
    };
    Ok(Parts::new(layer, &process(part)))
}

fn layer_of(part: MeshImage, binary: &Path) -> Result<Layer, Unusable> {
    let mut layer = Layer::default();
    layer.program(program(part), fs::read(binary)?);
    Ok(layer)
}

async fn saved(engine: &Engine, name: &str) -> Result<Parts, Unusable> {
    let chunks: Vec<Bytes> =
        engine.docker().export_image(name, None::<ExportImageOptions>).try_collect().await?;
    Ok(Parts::read(&chunks.concat()[..])?)
}

/// What a binary that is given for an image takes the place of.
fn program(part: MeshImage) -> &'static str {
    match part {
        MeshImage::Pilot => "/usr/local/bin/pilot-discovery",
        MeshImage::Proxy => "/usr/local/bin/envoy",
        MeshImage::Cni => "/usr/local/bin/install-cni",
        MeshImage::Ztunnel => "/usr/local/bin/ztunnel",
    }
}

/// What Istio's charts expect an image to run.
fn process(part: MeshImage) -> Process {
    let plain = Process { entrypoint: vec![program(part).into()], ..Process::default() };
    match part {
        MeshImage::Pilot => Process { user: "1337:1337".into(), ..plain },
        MeshImage::Proxy => {
            Process { entrypoint: vec!["/usr/local/bin/pilot-agent".into()], ..plain }
        }
        MeshImage::Cni => Process { working_dir: "/opt/cni/bin".into(), ..plain },
        MeshImage::Ztunnel => plain,
    }
}
