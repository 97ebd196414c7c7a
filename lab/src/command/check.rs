//! `lab check`

use std::slice;

use lab_analysis::{
    Cell,
    lint::{self, Finding, Verdict},
    manifests::ServiceCells,
    schedule,
};
use serde_json::json;

use crate::{
    cells::{self, Selection},
    exit::{Exit, Failure, Outcome},
    output::{minutes, print},
    own,
};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// Print one line of JSON for each cell, or for each Service and workload of the manifests
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Check {
    pub(crate) fn execute(self) -> Outcome {
        if self.selection.own.manifests.is_empty() {
            self.check_cells()
        } else {
            self.check_manifests()
        }
    }

    /// Lint only advises: many a cell breaks a rule in order to show what follows.
    fn check_cells(&self) -> Outcome {
        let mut cells = self.selection.select()?.cells;
        cells.iter_mut().for_each(|cell| cell.cluster = cell.cluster.with_proxy_defaults());
        for cell in &cells {
            let Cell { name, runs, .. } = cell;
            let (prediction, findings) = (cell.prediction(), lint::check(cell));
            if self.json {
                print(
                    json!({ "cell": name, "runs": runs, "prediction": prediction, "findings": findings }),
                )?;
            } else {
                let estimate = minutes(schedule::estimate(slice::from_ref(cell)));
                print(format!("{name}: valid, {runs} runs in about {estimate}"))?;
                print(format!("  predicts: {prediction}"))?;
                print_findings(&findings)?;
            }
        }
        if cells.len() > 1 && !self.json {
            print(format!(
                "{} cells in about {}",
                cells.len(),
                minutes(schedule::estimate(&cells))
            ))?;
        }
        Ok(Exit::Success)
    }

    fn check_manifests(&self) -> Outcome {
        let mut services = self.selection.own.list_services()?;
        let overrides = self.selection.list_overrides();
        for service in &mut services {
            let matrices =
                service.cells.iter().map(|cell| cells::apply_overrides(cell, &overrides));
            service.cells = matrices.collect::<Result<Vec<_>, _>>()?.concat();
            for cell in &mut service.cells {
                cell.cluster = cell.cluster.with_proxy_defaults();
            }
        }
        let Some(first) = services.iter().flat_map(|service| &service.cells).next() else {
            return Err(own::explain_untestable(&services));
        };
        own::log_skipped_objects(first);
        if let Err(failure) = own::require_references(first) {
            tracing::warn!("a run would be refused: {}", failure.message);
        }
        let mut exit = Exit::Success;
        for service in &services {
            if service.cells.is_empty() {
                self.print_unlinted(service)?;
                exit = exit.worst(Exit::Inconclusive);
            }
            for cell in &service.cells {
                exit = exit.worst(self.lint_workload(service, cell)?);
            }
        }
        Ok(exit)
    }

    fn print_unlinted(&self, service: &ServiceCells) -> Result<(), Failure> {
        let (name, reason) = (&service.name, &service.untestable);
        Ok(if self.json {
            print(json!({
                "service": name, "workload": null, "port": null, "protocol": null, "cell": null,
                "findings": [], "untestable": reason,
            }))
        } else {
            print(format!("{name}: not linted: {}", reason.as_deref().unwrap_or_default()))
        }?)
    }

    fn lint_workload(&self, service: &ServiceCells, cell: &Cell) -> Outcome {
        let app = cell.app.as_ref().expect("a cell of manifests has an app");
        let findings = lint::check(cell);
        if self.json {
            print(json!({
                "service": service.name, "workload": app.server.to_string(), "port": app.port,
                "protocol": cell.clients.protocol, "cell": cell.name,
                "findings": findings, "untestable": service.untestable,
            }))?;
        } else {
            print(format!("{}: {}", cell.name, own::describe_target(cell, app)))?;
            print_findings(&findings)?;
            if let Some(reason) = &service.untestable {
                print(format!("  a run cannot test it: {reason}"))?;
            }
        }
        let has_failure = findings.iter().any(|finding| finding.verdict == Verdict::Fails);
        Ok(if has_failure { Exit::Fails } else { Exit::Success })
    }
}

fn print_findings(findings: &[Finding]) -> Result<(), Failure> {
    for Finding { rule, verdict, why, remedy } in findings {
        print(format!("  {rule} {verdict}: {why}"))?;
        if let Some(remedy) = remedy {
            print(format!("    {remedy}"))?;
        }
    }
    Ok(())
}
