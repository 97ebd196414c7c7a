//! `lab list`, `lab show` and `lab schema`

use lab_analysis::{Cell, catalog};

use crate::{
    cells,
    exit::{Exit, Failure, Outcome},
    output::print,
};

#[derive(clap::Subcommand)]
pub(crate) enum Catalog {
    /// List the built-in cells and suites
    List,
    /// Print a cell as YAML to copy, with every default spelled out
    Show {
        /// A name from `lab list`, or a YAML file
        cell: String,
    },
    /// Print the JSON Schema of a cell
    Schema,
}

impl Catalog {
    pub(crate) fn execute(self) -> Outcome {
        let text = match self {
            Self::List => {
                let row = |name: &str, about: &str| format!("  {name:36}{about}\n");
                let cells = catalog::cells().into_iter().map(|it| row(&it.name, &it.about));
                let suites = catalog::SUITES.iter().map(|it| row(it.name, it.about));
                format!(
                    "Cells:\n{}\nSuites:\n{}",
                    String::from_iter(cells),
                    String::from_iter(suites)
                )
            }
            Self::Show { cell } => match &cells::find(&cell)?[..] {
                [only] => only.to_yaml(),
                several => {
                    let names: Vec<_> = several.iter().map(|it| it.name.as_str()).collect();
                    return Err(Failure::bad_input(format!(
                        "`{cell}` is a suite; name one of its cells: {}",
                        names.join(", ")
                    )));
                }
            },
            Self::Schema => Cell::schema(),
        };
        print(text.trim_end())?;
        Ok(Exit::Success)
    }
}
