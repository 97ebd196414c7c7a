//! `lab missing-mesh`, by which `cargo xtask run-lab` finds out whether to build stand-ins.

use lab_analysis::Cell;

use crate::{
    driver::drive,
    exit::{Exit, Outcome},
    output::print,
};

pub(super) fn print_missing(cells: &[Cell]) -> Outcome {
    if cells.iter().any(|cell| cell.mesh.is_some()) {
        for keys in drive(async |lab| Ok(lab.missing_mesh_parts(cells).await?))? {
            print(keys.join(" "))?;
        }
    }
    Ok(Exit::Success)
}
