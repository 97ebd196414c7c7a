//! A cluster with its agents, on which cells take their turns.

use std::time::SystemTime;

use lab_analysis::{
    Cell, Ground,
    record::{self, Head},
    schedule::Turn,
};
use lab_model::{ProxyMode, event::Role, protocol::Command};
use tokio_util::sync::CancellationToken;

use super::{
    Feed, Inbox, Lab, RunError,
    agents::Agents,
    error::unless,
    measurement::Measurement,
    stage::Stage,
    venue::{Site, Venue},
    watch,
    world::World,
};
use crate::{
    deploy::{self, Images, Instance, Load},
    kube_proxy::ProxySettings,
    mesh,
};

pub(super) struct Bench<'a> {
    lab: &'a Lab,
    venue: Venue<'a>,
    ground: Ground,
    environment: u32,
    pub(super) proxy_settings: Option<ProxySettings>,
    agents: Agents,
    /// The agents and the watches share this.
    feed: Feed,
    inbox: Inbox,
}

impl<'a> Bench<'a> {
    pub(super) async fn set_up(
        lab: &'a Lab,
        site: Site<'a>,
        (ground, environment): (Ground, u32),
        keep: bool,
    ) -> Result<Self, RunError> {
        let venue = site.venue(lab, (&ground, environment), keep).await?;
        tracing::info!("starting an agent on each node");
        let (feed, inbox) = Inbox::open();
        let agents = venue.start_agents(lab, &feed).await?;
        venue.prepare().await?;
        let proxy_settings = venue.read_proxy_settings(lab).await?;
        Ok(Self { lab, venue, ground, environment, proxy_settings, agents, feed, inbox })
    }

    pub(super) fn suits(&self, ground: &Ground, environment: u32) -> bool {
        self.environment == environment && self.ground == *ground
    }

    /// Deploys a cell, gives it its turn and removes it again, however that went.
    pub(super) async fn host(
        &mut self,
        measurement: &mut Measurement,
        turn: Turn,
        interrupt: &CancellationToken,
    ) -> Result<(), RunError> {
        let _guard = self.venue.spawn_guard(self.lab)?;
        let outcome = self.deploy_and_run(measurement, turn, interrupt).await;
        let detached = self.agents.tell_all(&Command::DetachAll).await;
        let mut removed = deploy::remove_all(&self.venue.kube(), &self.venue.place()).await;
        if self.ground.mesh.is_some() {
            removed = removed.and(mesh::remove_all(&self.venue.kube()).await);
        }
        outcome.and(detached).and(removed.map_err(RunError::from))
    }

    async fn deploy_and_run(
        &mut self,
        measurement: &mut Measurement,
        turn: Turn,
        interrupt: &CancellationToken,
    ) -> Result<(), RunError> {
        let (cell, kube) = (measurement.cell.clone(), self.venue.kube());
        let place = self.venue.place();
        tracing::info!("{}: deploying", cell.name);
        let images = unless(interrupt, self.venue.images(self.lab, &cell)).await?;
        measurement.open(&self.head(&cell, measurement.seed, &images))?;
        let instance = Instance::new(images, cell.app.clone(), place.clone());

        // What is left in the inbox is the previous cell's.
        self.inbox.clear();
        let _watches = watch::start(&kube, &instance, cell.mesh.is_some(), self.feed.for_watches());
        let deploying = async {
            // The load comes first, so a node that knows the replicas knows the load too.
            let load = Load::start(&kube, &place.namespace, &cell.cluster).await?;
            let service = match (&cell.app, &self.venue) {
                (Some(app), Venue::Own(own)) => instance.install(&own.cluster, &cell, app).await?,
                (Some(app), Venue::Visit(_)) => {
                    instance.install_as_guest(&kube, &cell, app).await?
                }
                (None, _) => instance.expose(&kube, &cell, Role::Server).await?,
            };
            if let Some(settings) = &cell.mesh {
                mesh::apply_manifests(&kube, &settings.manifests, &instance.host()).await?;
            }
            self.agents.tell_all(&Command::follow(cell.cluster.mode, service.ip())).await?;
            instance.start(&kube, &cell, service).await?;
            Ok((load, service))
        };
        let (load, service) = unless(interrupt, deploying).await?;

        let mut world = World::new(&cell, service, self.agents.nodes().cloned());
        if let Venue::Visit(visit) = self.venue {
            // IPVS may choose a backend with no route to be seen.
            world.cannot_read(visit.unread.clone(), cell.cluster.mode != ProxyMode::Ipvs);
        }
        let mut stage =
            Stage::new(kube, &instance, load, &self.agents, &mut self.inbox, world, &cell);
        if let Some(app) = &cell.app {
            let scene = unless(interrupt, stage.start_own(&cell, app)).await?;
            stage.world.program = self.venue.program(&scene.replicas[0]).await;
        }
        measurement.take_turn(&mut stage, turn, interrupt).await
    }

    fn head(&self, cell: &Cell, seed: u32, images: &Images) -> Head {
        let mut pins = self.venue.pins();
        pins.insert("lab".into(), env!("CARGO_PKG_VERSION").into());
        pins.insert("workload_image".into(), images.workload.clone());
        pins.extend(images.redis.clone().map(|image| ("redis_image".into(), image)));
        pins.extend(images.guests.in_engine.clone());
        let environment = [
            ("architecture", std::env::consts::ARCH.into()),
            ("date", humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        ];
        let environment = environment.into_iter().chain(self.venue.environment(self.lab));
        let environment = environment.map(|(key, value)| (key.to_owned(), value)).collect();
        Head { format: record::FORMAT.into(), cell: cell.redacted(), seed, pins, environment }
    }
}
