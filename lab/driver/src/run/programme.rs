//! Many cells over many clusters. One that breaks does not stop the others.

use lab_analysis::{
    Cell,
    judge::Verdict,
    schedule::{self, Turn},
};

use super::{
    Lab, RunError, RunOptions, bench::Bench, error::unless, measurement::Measurement, venue::Site,
};
use crate::{cluster::ClusterError, mesh::MeshError};

pub(super) struct Programme<'a> {
    lab: &'a Lab,
    site: Site<'a>,
    options: &'a RunOptions,
    bench: Option<Bench<'a>>,
}

impl<'a> Programme<'a> {
    pub(super) fn new(lab: &'a Lab, site: Site<'a>, options: &'a RunOptions) -> Self {
        Self { lab, site, options, bench: None }
    }

    /// Reports one verdict for each cell, as soon as it has one. The error is the first that came.
    pub(super) async fn run(
        &mut self,
        cells: &[Cell],
        report: &mut impl FnMut(Verdict),
    ) -> Result<(), RunError> {
        let mut open: Vec<_> =
            cells.iter().map(|cell| Some(Measurement::new(cell.clone(), self.options))).collect();
        let (mut first_error, mut unusable) = (None, None);
        for turn in schedule::turns(cells) {
            let Some(mut measurement) = open[turn.cell].take() else { continue };
            let app = cells[turn.cell].app.as_ref();
            if app.is_some() && unusable == app {
                let why = "an earlier cell could not test its Service".into();
                report(Verdict::skipped(measurement.cell.name, why));
                continue;
            }
            let outcome = match self.lab.interrupt.is_cancelled() {
                true => Err(RunError::Interrupted),
                false => self.take_turn(&cells[turn.cell], &mut measurement, turn).await,
            };
            match outcome {
                Ok(()) if !measurement.is_over() => {
                    open[turn.cell] = Some(measurement);
                    continue;
                }
                Ok(()) => {}
                Err(RunError::Mesh(missing @ MeshError::Missing(_))) => {
                    report(Verdict::skipped(measurement.cell.name, missing.to_string()));
                    continue;
                }
                Err(error) => {
                    // Whatever broke, the next cell gets new agents and, unless it is kept, a new cluster.
                    self.bench = None;
                    let error = measurement.end_with(error);
                    if error.is_bad_input() && app.is_some() {
                        unusable = app;
                    }
                    first_error.get_or_insert(error);
                }
            }
            report(measurement.verdict());
        }
        if self.lab.interrupt.is_cancelled() {
            Err(RunError::Interrupted)
        } else {
            first_error.map_or(Ok(()), Err)
        }
    }

    async fn take_turn(
        &mut self,
        requested: &Cell,
        measurement: &mut Measurement,
        turn: Turn,
    ) -> Result<(), RunError> {
        let (lab, options) = (self.lab, self.options);
        // An image that cannot be had is not worth a cluster.
        unless(&lab.interrupt, self.site.gather_guests(&measurement.cell)).await?;
        let bench = self.bench(requested, turn.environment).await?;
        if let Some(proxy) = bench.proxy_settings
            && let cluster = proxy.apply_to(&requested.cluster)
            && cluster != measurement.cell.cluster
        {
            let name = &requested.name;
            if turn.environment > 0 {
                let why = format!("this cluster runs {proxy}, unlike the first cluster of {name}");
                return Err(ClusterError::ProxySettings(why).into());
            }
            tracing::warn!(
                "{name}: the cluster runs {proxy}; recording that instead of the cell's values"
            );
            *measurement = Measurement::new(Cell { cluster, ..requested.clone() }, options);
        }
        if let Some(cell) = measurement.cell.calibration() {
            let mut calibration = Measurement::new(cell, options);
            let whole = Turn { runs: calibration.cell.runs, ..turn };
            let hosted = bench.host(&mut calibration, whole, &lab.interrupt).await;
            hosted.map_err(|error| calibration.end_with(error))?;
            let verdict = calibration.verdict();
            let band = verdict.calibration.ok_or(RunError::Uncalibrated(verdict.why))?;
            *measurement = Measurement::new(measurement.cell.calibrated(band), options);
        }
        bench.host(measurement, turn, &lab.interrupt).await
    }

    async fn bench(&mut self, cell: &Cell, environment: u32) -> Result<&mut Bench<'a>, RunError> {
        let (lab, ground) = (self.lab, cell.ground());
        let bench = match self.bench.take().filter(|bench| bench.suits(&ground, environment)) {
            Some(bench) => bench,
            None => {
                let set_up =
                    Bench::set_up(lab, self.site, (ground, environment), self.options.keep);
                unless(&lab.interrupt, set_up).await?
            }
        };
        Ok(self.bench.insert(bench))
    }
}
