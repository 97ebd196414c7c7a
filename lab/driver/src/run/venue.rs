//! The cluster under a bench: one that the lab has made, or one in which it is a guest.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use futures::future::try_join_all;
use kube::Client;
use lab_analysis::{Cell, Ground, Member};
use lab_model::{Instant, MeshImage, MeshMode};
use serde::{Deserialize, Serialize};

use super::{
    Feed, Lab, RunError,
    agents::Agents,
    guard::{Guard, GuardTarget},
};
use crate::{
    cluster::{Cluster, Guests, Pauses},
    deploy::{self, Images, Place, Swap},
    existing::Visit,
    host::Engine,
    kube_proxy::ProxySettings,
    mesh,
};

/// Where a command's clusters come from.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    Engine(&'a Engine),
    Visit(&'a Visit<'a>),
}

pub(super) enum Venue<'a> {
    Own(Box<Own>),
    Visit(&'a Visit<'a>),
}

/// A cluster of the lab's, and the images that its nodes have been given.
pub(super) struct Own {
    pub(super) cluster: Cluster,
    baseline: Baseline,
    /// Its reference, once the nodes have it.
    redis_image: Option<String>,
    /// The user's archives and images that they have.
    loaded: BTreeSet<PathBuf>,
}

/// The state of one of the lab's clusters between cells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Baseline {
    mesh_mode: Option<MeshMode>,
    /// The references of the mesh's images, as it was installed.
    mesh_images: BTreeMap<MeshImage, String>,
}

impl Baseline {
    /// Removes every cell's cordons, objects and policies, and resets the mesh's images.
    pub(super) async fn restore(&self, kube: &Client) -> kube::Result<()> {
        deploy::prepare(kube).await?;
        match self.mesh_mode {
            Some(mode) => mesh::prepare(kube, mode, &self.mesh_images).await,
            None => Ok(()),
        }
    }
}

impl<'a> Site<'a> {
    /// Finds the images of a cell's manifests, if it has any. An existing cluster pulls its own.
    pub(super) async fn gather_guests(self, cell: &Cell) -> Result<Guests, RunError> {
        let Self::Engine(engine) = self else { return Ok(Guests::default()) };
        let images = cell.app.as_ref().map(|app| app.images(cell)).unwrap_or_default();
        Ok(Guests::gather(engine, &images, &cell.server.load, Pauses::default()).await?)
    }

    /// A cluster that is ready for cells. Only the first environment may be the one that is kept.
    pub(super) async fn venue(
        self,
        lab: &Lab,
        (ground, environment): (&Ground, u32),
        keep: bool,
    ) -> Result<Venue<'a>, RunError> {
        let engine = match self {
            Self::Engine(engine) => engine,
            Self::Visit(visit) => return Ok(Venue::Visit(visit)),
        };
        let mesh = lab.mesh(engine, ground).await?;
        let cluster = match environment {
            0 => lab.cluster(engine, ground, mesh.as_ref(), keep).await?,
            _ => lab.passing_cluster(engine, ground, mesh.as_ref()).await?,
        };
        cluster.install(&lab.bundle).await?;
        let mesh_images = mesh.map(|it| it.references()).unwrap_or_default();
        let baseline =
            Baseline { mesh_mode: ground.mesh.as_ref().map(|mesh| mesh.mode), mesh_images };
        Ok(Venue::Own(Own { cluster, baseline, redis_image: None, loaded: BTreeSet::new() }.into()))
    }
}

impl Venue<'_> {
    pub(super) fn kube(&self) -> Client {
        match self {
            Self::Own(own) => own.cluster.kube(),
            Self::Visit(visit) => visit.kube(),
        }
    }

    pub(super) fn place(&self) -> Place {
        match self {
            Self::Own(_) => Place::own(),
            Self::Visit(visit) => visit.place().clone(),
        }
    }

    pub(super) async fn start_agents(&self, lab: &Lab, events: &Feed) -> Result<Agents, RunError> {
        let visit = match self {
            Self::Own(own) => {
                return Agents::start(own.cluster.nodes(), &lab.bundle, &lab.kernel, events).await;
            }
            Self::Visit(visit) => visit,
        };
        let began = Instant::now();
        let pipes = visit.pods.iter().map(async |pod| {
            let args = ["agent", pod.node.as_str(), "--guest"].map(String::from);
            let pipes = pod.exec(&[&lab.bundle.command()[..], &args].concat()).await?;
            Ok::<_, RunError>((pod.node.clone(), pipes))
        });
        Agents::greet(try_join_all(pipes).await?, began, &lab.kernel, events).await
    }

    /// Undoes what a killed lab may have left. Where one has, a guest does not get this far.
    pub(super) async fn prepare(&self) -> Result<(), RunError> {
        let Self::Own(own) = self else { return Ok(()) };
        Ok(own.baseline.restore(&self.kube()).await?)
    }

    /// `None` in an existing cluster, where one guard covers the whole command.
    pub(super) fn spawn_guard(&self, lab: &Lab) -> Result<Option<Guard>, RunError> {
        let Self::Own(own) = self else { return Ok(None) };
        let (kubeconfig, baseline) = (own.cluster.kubeconfig().into(), own.baseline.clone());
        Guard::spawn(&lab.home, &lab.bundle, &GuardTarget::Own { kubeconfig, baseline }).map(Some)
    }

    /// `None` in an existing cluster, whose cells already have the settings that its survey read.
    pub(super) async fn read_proxy_settings(
        &self,
        lab: &Lab,
    ) -> Result<Option<ProxySettings>, RunError> {
        let Self::Own(own) = self else { return Ok(None) };
        Ok(Some(own.cluster.read_proxy_settings(&lab.bundle).await?))
    }

    /// Makes sure that the nodes can run what a cell needs.
    pub(super) async fn images(&mut self, lab: &Lab, cell: &Cell) -> Result<Images, RunError> {
        let uses_redis = cell.server.declaration.redis.is_some();
        let images = |workload, redis: Option<String>, guests, mesh_swap| Images {
            workload,
            command: lab.bundle.command(),
            redis: redis.filter(|_| uses_redis),
            guests,
            mesh_swap,
        };
        let Own { cluster, baseline, redis_image, loaded } = match self {
            Self::Own(own) => &mut **own,
            Self::Visit(visit) => {
                let image = visit.image().to_owned();
                return Ok(images(image.clone(), Some(image), Guests::default(), None));
            }
        };
        if uses_redis && redis_image.is_none() {
            *redis_image = Some(cluster.install_redis().await?);
        }
        let mut mesh_swap = None;
        if let Some(((part, source), settings)) = cell.trigger.mesh_image().zip(cell.mesh.as_ref())
        {
            let sources = [source].into_iter().chain(lab.mesh_defaults.sources(settings, part));
            let other = mesh::gather_image(cluster.engine(), part, sources).await?;
            cluster.load(&other).await?;
            mesh_swap = Some(Swap {
                installed: baseline.mesh_images[&part].clone(),
                other: other.reference,
            });
        }
        let guests = Site::Engine(cluster.engine()).gather_guests(cell).await?;
        guests.load(cluster, loaded).await?;
        Ok(images(lab.bundle.image_reference(), redis_image.clone(), guests, mesh_swap))
    }

    /// The versions that it is made of, for the record.
    pub(super) fn pins(&self) -> BTreeMap<String, String> {
        match self {
            Self::Own(own) => own.cluster.pins(),
            Self::Visit(visit) => visit.pins(),
        }
    }

    /// What its nodes run on, for the record.
    pub(super) fn environment(&self, lab: &Lab) -> Vec<(&'static str, String)> {
        let cpus = || std::thread::available_parallelism().map_or(0, usize::from).to_string();
        match self {
            Self::Own(_) => vec![("kernel", lab.kernel.release.clone()), ("cpus", cpus())],
            Self::Visit(visit) => visit.environment(),
        }
    }

    /// What the kernel calls a pod's first process.
    pub(super) async fn program(&self, pod: &Member) -> Option<String> {
        let command = ["cat", &format!("/proc/{}/comm", pod.pid.0)];
        let name = match self {
            Self::Own(own) => {
                let node = own.cluster.nodes().iter().find(|it| it.name == pod.node)?;
                node.run(&command).await.ok()?
            }
            Self::Visit(visit) => {
                let agent = visit.pods.iter().find(|it| it.node == pod.node)?;
                agent.run(&command.map(String::from)).await.ok()?
            }
        };
        Some(name.replace(char::is_control, ""))
    }
}
