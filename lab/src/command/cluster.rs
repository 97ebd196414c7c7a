//! `lab up` and `lab down`

use super::context::Whereabouts;
use crate::{
    cells,
    driver::drive,
    exit::{Exit, Outcome},
    output::print,
};

#[derive(clap::Subcommand)]
pub(crate) enum Cluster {
    /// Keep a cluster between runs, and print the path of its kubeconfig
    Up {
        /// The cell, suite or file whose cluster to make
        #[arg(default_value = "quick")]
        cell: String,
    },
    /// Remove all that the lab made, except caches and records
    Down(Whereabouts),
}

impl Cluster {
    pub(crate) fn execute(self) -> Outcome {
        match self {
            Self::Up { cell } => {
                let cells = cells::find(&cell)?;
                let cluster = drive(async |lab| Ok(lab.up(&cells[0].ground()).await?))?;
                tracing::info!("the cluster is up: {} get nodes", cluster.kubectl_hint());
                print(cluster.kubeconfig().display())?;
            }
            Self::Down(Whereabouts { context, namespace }) => drive(async |lab| match context {
                Some(context) => Ok(lab.down_as_guest(&context, &namespace).await?),
                None => Ok(lab.down().await?),
            })?,
        }
        Ok(Exit::Success)
    }
}
