//! What the commands ask of the driver, and the lifetimes of engine and clusters.

use std::io;

use futures::TryFutureExt;
use lab_analysis::{
    Cell, Ground,
    advise::{Advice, Experiment, Search, Step},
    judge::Verdict,
};
use lab_image::bundle::{self, Bundle};
use lab_model::protocol::Kernel;
use tokio_util::sync::CancellationToken;

use super::{
    RunError, RunOptions, error::unless, guard, measurement::Measurement, programme::Programme,
    recovery, venue::Site,
};
use crate::{
    cluster::{Cluster, Tools, remove_all, run_in_trial_container},
    existing::{Destination, deliver_image},
    host::{Engine, Home, HomeLock, lacking},
    mesh::{self, Build, Defaults, Origins},
};

/// This user's lab, locked against a second one.
pub struct Lab {
    /// The home of the engine, and of the cluster that is kept.
    pub(super) home: Home,
    /// The home of a cluster that lasts for one command, perhaps beside the kept one.
    passing: Home,
    pub(super) bundle: Bundle,
    pub(super) kernel: Kernel,
    pub(super) mesh_defaults: Defaults,
    pub(super) interrupt: CancellationToken,
    _lock: HomeLock,
}

impl Lab {
    /// When `interrupt` is cancelled, the work under way stops and cleans up after itself.
    pub fn open(kernel: Kernel, interrupt: CancellationToken) -> Result<Self, RunError> {
        let home = Home::from_env()?;
        let lock = home.lock()?;
        guard::wait_for_previous_guard(&home, &interrupt)?;
        Ok(Self {
            _lock: lock,
            passing: Home::at(home.cache(), &home.state().join("passing"))?,
            home,
            bundle: Bundle::of_this_process()?,
            mesh_defaults: Defaults::from_env()?,
            kernel,
            interrupt,
        })
    }

    /// Measures cells, and reports one verdict for each.
    pub async fn run(
        &self,
        cells: &[Cell],
        options: &RunOptions,
        mut report: impl FnMut(Verdict),
    ) -> Result<(), RunError> {
        if let Some(context) = &options.context {
            return self.run_as_guest(context, cells, options, &mut report).await;
        }
        let runnable = or_skipped(cells, &mut report, |cell| {
            lacking(&cell.cluster, &self.kernel.release).map_or_else(|| Ok(cell.clone()), Err)
        });
        if runnable.is_empty() {
            return Ok(());
        }
        run_or_abort(&runnable, options, &mut report, async |mut report| {
            options.make_folder()?;
            self.with_engine(async |engine| {
                Programme::new(self, Site::Engine(engine), options)
                    .run(&runnable, &mut report)
                    .await
            })
            .await
        })
        .await
    }

    /// Carries out the experiments that a search asks for, on one cluster.
    pub async fn advise(&self, search: Search, options: &RunOptions) -> Result<Advice, RunError> {
        options.make_folder()?;
        if let Some(context) = &options.context {
            return self.advise_as_guest(context, search, options).await;
        }
        self.with_engine(async |engine| self.search(Site::Engine(engine), search, options).await)
            .await
    }

    pub(super) async fn search(
        &self,
        site: Site<'_>,
        mut search: Search,
        options: &RunOptions,
    ) -> Result<Advice, RunError> {
        let unreadable = |source| RunError::Record { path: options.out.clone(), source };
        let mut programme = Programme::new(self, site, options);
        loop {
            let cell = match search.step() {
                Step::Try(cell) => *cell,
                Step::Done(advice) => return Ok(*advice),
            };
            let mut verdicts = Vec::new();
            programme.run(&[cell], &mut |verdict| verdicts.push(verdict)).await?;
            for verdict in verdicts {
                search
                    .add(Experiment::read(&verdict).map_err(io::Error::other).map_err(unreadable)?);
            }
        }
    }

    /// Makes a cluster that later commands use, unless it is there already.
    pub async fn up(&self, ground: &Ground) -> Result<Cluster, RunError> {
        self.with_engine(async |engine| {
            let making = async {
                let mesh = self.mesh(engine, ground).await?;
                self.cluster(engine, ground, mesh.as_ref(), true).await
            };
            let cluster = unless(&self.interrupt, making).await?;
            cluster.install(&self.bundle).await?;
            Ok(cluster)
        })
        .await
    }

    /// For each cell that lacks parts of its mesh, the keys that would supply them.
    pub async fn missing_mesh_parts(&self, cells: &[Cell]) -> Result<Vec<Vec<String>>, RunError> {
        self.with_engine(async |engine| {
            let mut grounds: Vec<_> = cells.iter().map(Cell::ground).collect();
            grounds.dedup();
            let mut missing = Vec::new();
            for mesh in grounds.iter().filter_map(|it| it.mesh.as_ref()) {
                let keys = Origins::find(engine, mesh, &self.mesh_defaults).await?.missing;
                missing.extend((!keys.is_empty()).then_some(keys));
            }
            Ok(missing)
        })
        .await
    }

    /// Removes all that the lab made, except caches.
    pub async fn down(&self) -> Result<(), RunError> {
        let Some(engine) = Engine::to_clean_up(&self.home).await? else { return Ok(()) };
        remove_all(&self.home, &engine).await?;
        self.tidy(&engine).await
    }

    /// Makes the image for clusters and engines that the lab did not make, and gives its reference.
    pub async fn image(&self, destination: &Destination) -> Result<String, RunError> {
        let build = bundle::build()?;
        let delivery = deliver_image(&self.home, &self.bundle, &build, destination);
        unless(&self.interrupt, delivery.map_err(RunError::Image)).await
    }

    /// Tries all that a run needs short of a cluster, and gives what it found the engine to be.
    pub async fn try_out(&self) -> Result<String, RunError> {
        self.with_engine(async |engine| {
            let pins = unless(&self.interrupt, self.tried_tools(engine, None)).await?.pins();
            let pins: Vec<_> = pins.iter().map(|(name, value)| format!("{name} {value}")).collect();
            Ok(format!("{}, {}", engine.description(), pins.join(", ")))
        })
        .await
    }

    async fn with_engine<T>(
        &self,
        work: impl AsyncFnOnce(&Engine) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        // Not interrupted, since an engine that is half started could not be stopped.
        let engine = Engine::acquire(&self.home).await?;
        let outcome = work(&engine).await;
        with_clean_up(outcome, self.tidy(&engine).await, "lab down")
    }

    /// Leaves nothing but a kept cluster that is whole, and the engine that runs it.
    async fn tidy(&self, engine: &Engine) -> Result<(), RunError> {
        remove_all(&self.passing, engine).await?;
        match Cluster::kept(&self.home, engine).await? {
            Some(kept) => recovery::undo_leftovers(&kept, &self.bundle).await,
            None => remove_all(&self.home, engine).await?,
        }
        Ok(engine.release().await?)
    }

    /// The build of Istio that a cluster is to have, if any.
    pub(super) async fn mesh(
        &self,
        engine: &Engine,
        ground: &Ground,
    ) -> Result<Option<Build>, RunError> {
        let Some(mesh) = &ground.mesh else { return Ok(None) };
        Ok(Some(Build::gather(engine, mesh, &self.mesh_defaults).await?))
    }

    /// The kept cluster if it matches, or else a new one.
    pub(super) async fn cluster(
        &self,
        engine: &Engine,
        ground: &Ground,
        mesh: Option<&Build>,
        keep: bool,
    ) -> Result<Cluster, RunError> {
        match Cluster::kept(&self.home, engine).await? {
            Some(kept) if kept.is(&ground.cluster, &mesh.map(Build::pins).unwrap_or_default()) => {
                tracing::info!("using the cluster that is being kept");
                recovery::await_api_server(&kept.kube()).await?;
                Ok(kept)
            }
            Some(_) if keep => Err(RunError::OtherKept),
            None if keep => self.create(&self.home, engine, ground, mesh).await,
            _ => self.passing_cluster(engine, ground, mesh).await,
        }
    }

    /// A new cluster, in place of the last such.
    pub(super) async fn passing_cluster(
        &self,
        engine: &Engine,
        ground: &Ground,
        mesh: Option<&Build>,
    ) -> Result<Cluster, RunError> {
        self.create(&self.passing, engine, ground, mesh).await
    }

    async fn create(
        &self,
        home: &Home,
        engine: &Engine,
        Ground { cluster: settings, .. }: &Ground,
        mesh: Option<&Build>,
    ) -> Result<Cluster, RunError> {
        if let Some(why) = lacking(settings, &self.kernel.release) {
            return Err(RunError::Lacking(why));
        }
        let tools = self.tried_tools(engine, settings.kubernetes.as_deref()).await?;
        let cluster = Cluster::create(home, engine, &tools, settings, &self.bundle).await?;
        if let Some(build) = mesh {
            mesh::install(&cluster, build).await?;
        }
        Ok(cluster.finish(home, mesh.map(Build::pins).unwrap_or_default())?)
    }

    async fn tried_tools(
        &self,
        engine: &Engine,
        kubernetes: Option<&str>,
    ) -> Result<Tools, RunError> {
        let tools = Tools::acquire(&self.home, engine, kubernetes).await?;
        tracing::info!("trying a probe and a gated rule on the engine's kernel");
        let trial = run_in_trial_container(engine, &tools, &self.bundle, &["trial"]).await;
        let boot_id = trial.map_err(RunError::Trial)?;
        if boot_id.trim() != self.kernel.boot_id {
            return Err(RunError::OtherClock("the engine".into()));
        }
        Ok(tools)
    }
}

/// The cells as `fit` lets them run. Each of the others is reported as skipped, for its reason.
pub(super) fn or_skipped(
    cells: &[Cell],
    report: &mut impl FnMut(Verdict),
    fit: impl Fn(&Cell) -> Result<Cell, String>,
) -> Vec<Cell> {
    let fitted =
        |cell: &Cell| fit(cell).map_err(|why| report(Verdict::skipped(cell.name.clone(), why)));
    cells.iter().flat_map(fitted).collect()
}

/// Work that fails before its first verdict has begun no cell, so each is reported as aborted.
pub(super) async fn run_or_abort(
    cells: &[Cell],
    options: &RunOptions,
    report: &mut impl FnMut(Verdict),
    work: impl AsyncFnOnce(&mut dyn FnMut(Verdict)) -> Result<(), RunError>,
) -> Result<(), RunError> {
    let mut began = false;
    let outcome = work(&mut |verdict| {
        began = true;
        report(verdict);
    })
    .await;
    if let Err(error) = &outcome
        && !began
    {
        abort_all(cells, options, error, report)?;
    }
    outcome
}

/// Reports a verdict for each cell that an error has kept from beginning.
pub(super) fn abort_all(
    cells: &[Cell],
    options: &RunOptions,
    error: &RunError,
    report: &mut impl FnMut(Verdict),
) -> Result<(), RunError> {
    for cell in cells {
        let mut measurement = Measurement::new(cell.clone(), options);
        measurement.abort(error)?;
        report(measurement.verdict());
    }
    Ok(())
}

/// The error of the work comes before that of cleaning up, which `command` does again.
pub(super) fn with_clean_up<T>(
    outcome: Result<T, RunError>,
    cleaned: Result<(), RunError>,
    command: &str,
) -> Result<T, RunError> {
    match (outcome, cleaned) {
        (Err(error), Err(also)) => {
            tracing::warn!("cleaning up failed too, so run `{command}`: {}", also.with_causes());
            Err(error)
        }
        (outcome, cleaned) => cleaned.and(outcome),
    }
}
