//! The commands on a cluster that the lab did not make.

use lab_analysis::{
    Cell,
    advise::{Advice, Search},
    judge::Verdict,
};
use lab_image::bundle;

use super::{
    Lab, RunError, RunOptions,
    error::unless,
    guard::{Guard, GuardTarget},
    lab::{abort_all, or_skipped, run_or_abort, with_clean_up},
    programme::Programme,
    venue::Site,
};
use crate::existing::{Context, Prospect, Tenancy, Visit};

impl Lab {
    /// Removes all that a lab has made in a namespace of a context.
    pub async fn down_as_guest(&self, context: &str, namespace: &str) -> Result<(), RunError> {
        let leaving =
            async { Ok(Tenancy::new(context, namespace).await?.vacate(&self.bundle).await?) };
        unless(&self.interrupt, leaving).await
    }

    pub(super) async fn run_as_guest(
        &self,
        context: &Context,
        cells: &[Cell],
        options: &RunOptions,
        report: &mut impl FnMut(Verdict),
    ) -> Result<(), RunError> {
        let prospect = match self.look_over(context).await {
            Err(error) if !error.is_bad_input() => {
                return abort_all(cells, options, &error, report).and(Err(error));
            }
            other => other?,
        };
        let cells = or_skipped(cells, report, |cell| prospect.admit(cell).map(|()| cell.clone()));
        if cells.is_empty() {
            return Ok(());
        }
        options.make_folder()?;
        prospect.announce(&cells);
        run_or_abort(&cells, options, report, async |mut report| {
            self.visit(context, &prospect, async |visit| {
                let cells = or_skipped(&cells, &mut report, |cell| visit.fit(cell));
                Programme::new(self, Site::Visit(visit), options).run(&cells, &mut report).await
            })
            .await
        })
        .await
    }

    pub(super) async fn advise_as_guest(
        &self,
        context: &Context,
        mut search: Search,
        options: &RunOptions,
    ) -> Result<Advice, RunError> {
        let prospect = self.look_over(context).await?;
        let mut left_out = Vec::new();
        let cells = search.retain(|cell| {
            prospect
                .admit(cell)
                .map_err(|why| left_out.push(format!("{}: {why}", cell.name)))
                .is_ok()
        });
        cells.iter().try_for_each(|cell| prospect.admit(cell)).map_err(RunError::Unusable)?;
        left_out.iter().for_each(|it| tracing::warn!("leaving out {it}"));
        prospect.announce(cells);
        self.visit(context, &prospect, async |visit| match visit.unread.first() {
            Some(node) => Err(RunError::Unusable(format!(
                "the rules of {node} cannot be read, and advice rests on when each node drops a pod"
            ))),
            None => {
                let search = search.on_existing_cluster(|cell| visit.fit(cell));
                self.search(Site::Visit(visit), search.map_err(RunError::Unusable)?, options).await
            }
        })
        .await
    }

    async fn look_over(&self, context: &Context) -> Result<Prospect, RunError> {
        let looking = async { Ok(Prospect::look_over(context, bundle::build()?).await?) };
        unless(&self.interrupt, looking).await
    }

    /// Leaves the cluster as it was found, however the work ends.
    async fn visit<T>(
        &self,
        context: &Context,
        prospect: &Prospect,
        work: impl AsyncFnOnce(&Visit<'_>) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        // Not interrupted, since it would then be unknown whose the namespace is.
        prospect.occupy().await?;
        // Before that, the namespace may be another lab's, which a guard must not clean up.
        let (context, namespace) = (context.name.clone(), context.namespace.clone());
        let target = GuardTarget::Existing { context, namespace };
        // It lives until the runner's own cleanup has finished.
        let mut _guard = None;
        let working = async {
            _guard = Some(Guard::spawn(&self.home, &self.bundle, &target)?);
            let settling = async { Ok(prospect.settle(&self.bundle).await?) };
            work(&unless(&self.interrupt, settling).await?).await
        };
        let outcome = working.await;
        let vacated = prospect.tenancy.vacate(&self.bundle).await;
        with_clean_up(outcome, vacated.map_err(Into::into), "lab down --context")
    }
}
