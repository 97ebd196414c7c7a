//! `lab advise`

use std::io;

use lab_analysis::{
    Cell, Override,
    advise::{Advice, Conclusion, Search},
    manifests::ServiceCells,
};
use lab_driver::run::RunOptions;
use serde_json::json;

use super::run::Conduct;
use crate::{
    cells::apply_overrides,
    driver::drive,
    exit::{Exit, Failure, Outcome},
    output::{print, write_file},
    own::{self, Own},
};

#[derive(clap::Args)]
#[command(mut_arg("manifests", |it| it.required(true)))]
pub(crate) struct Advise {
    /// How many clean runs of each trigger a setting needs
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: u32,
    /// Change a field of the experiments' cells, as in `cluster.mode=nftables`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
    /// Print one line of JSON for each Service
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    conduct: Conduct,
    #[command(flatten)]
    own: Own,
}

impl Advise {
    pub(crate) fn execute(self) -> Outcome {
        let overrides = [self.set, vec![Override::single("runs", self.runs)]].concat();
        let (bases, untestable) = self.own.partition_services()?;
        let mut cells = Vec::new();
        for base in &bases {
            let [cell]: [Cell; 1] = (apply_overrides(base, &overrides)?.try_into())
                .map_err(|_| Failure::bad_input("`--set` takes one value here"))?;
            cells.push(cell);
        }
        own::log_manifests(&cells);
        self.conduct.require_references(&cells)?;
        let searches = cells.iter().map(Search::new).collect::<Result<Vec<_>, _>>();
        let searches = searches.map_err(Failure::bad_input)?;
        let options = RunOptions { until_failure: true, ..self.conduct.options() };
        let printer =
            Printer { json: self.json, has_several_services: cells.len() + untestable.len() > 1 };

        let mut exit = Exit::Success;
        for ServiceCells { name, untestable, .. } in &untestable {
            printer.print_untested(name, untestable.as_deref().unwrap_or_default())?;
            exit = Exit::Inconclusive;
        }
        drive(async |lab| {
            for (cell, search) in cells.iter().zip(searches) {
                let service =
                    cell.app.as_ref().map(|app| app.qualify_service_name()).unwrap_or_default();
                let result = match lab.advise(search, &options).await.map_err(Failure::from) {
                    Ok(advice) => {
                        printer.print_advice(&service, &advice)?;
                        write_patch(&advice, cell, &options)?;
                        get_exit_code(&advice)
                    }
                    Err(failure)
                        if failure.exit == Exit::Interrupted || !printer.has_several_services =>
                    {
                        return Err(failure);
                    }
                    Err(failure) => {
                        printer.print_untested(&service, &failure.message)?;
                        failure.exit
                    }
                };
                exit = exit.worst(result);
            }
            Ok(exit)
        })
    }
}

struct Printer {
    json: bool,
    has_several_services: bool,
}

impl Printer {
    fn print_advice(&self, service: &str, advice: &Advice) -> io::Result<()> {
        if self.json {
            let mut line = json!(advice);
            line["service"] = service.into();
            print(line)
        } else if self.has_several_services {
            print(format!("Service {service}\n{advice}\n"))
        } else {
            print(advice)
        }
    }

    fn print_untested(&self, service: &str, reason: &str) -> io::Result<()> {
        if self.json {
            let conclusion = Conclusion::Inconclusive(reason.into());
            print(
                json!({ "service": service, "workload": null, "conclusion": conclusion, "patch": null }),
            )
        } else {
            print(format!("Service {service}\nnot tested: {reason}\n"))
        }
    }
}

fn write_patch(advice: &Advice, cell: &Cell, options: &RunOptions) -> Result<(), Failure> {
    let Some(patch) = advice.patch_yaml() else { return Ok(()) };
    let path = options.out.join(format!("{}-patch.yaml", cell.name));
    write_file(&path, patch)?;
    tracing::info!(
        "the patch is in {}, for kustomize or `kubectl patch --patch-file`",
        path.display()
    );
    Ok(())
}

fn get_exit_code(advice: &Advice) -> Exit {
    match advice.conclusion {
        Conclusion::Safe { .. } => Exit::Success,
        Conclusion::NoSleepHelps(_) => Exit::Fails,
        Conclusion::Inconclusive(_) => Exit::Inconclusive,
    }
}
