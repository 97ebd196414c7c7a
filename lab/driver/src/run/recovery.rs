//! Taking up a kept cluster, whatever has happened to it or to the last lab.

use backon::{ConstantBuilder, Retryable};
use futures::future::join_all;
use kube::Client;
use lab_image::bundle::Bundle;

use super::RunError;
use crate::cluster::{Cluster, Node};

const START_UP_SECONDS: usize = 120;

/// Waits for an API server that is starting again.
pub(super) async fn await_api_server(kube: &Client) -> Result<(), RunError> {
    let request = || hyper::Request::get("/readyz").body(Vec::new()).expect("the path is valid");
    let ask = async || kube.request_text(request()).await;
    let each_second = ConstantBuilder::new().with_max_times(START_UP_SECONDS);
    Ok(ask.retry(each_second).sleep(tokio::time::sleep).await.map(drop)?)
}

/// Lifts the freezes and CPU limits whose agent and guard have both died.
pub(super) async fn undo_leftovers(cluster: &Cluster, bundle: &Bundle) {
    let command = bundle.command();
    let words = Vec::from_iter(command.iter().map(String::as_str).chain(["undo"]));
    let undo = async |node: &Node| {
        // A node that lacks the program has had no agent, and one that has stopped holds nothing.
        if let Err(error) = node.run(&words).await {
            tracing::debug!("{error}");
        }
    };
    join_all(cluster.nodes().iter().map(undo)).await;
}
