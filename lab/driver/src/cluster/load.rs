//! Putting images and the lab's program into a cluster's nodes.

use std::sync::OnceLock;

use futures::future::try_join_all;
use lab_image::bundle::{self, Bundle};
use lab_image::oci::Image;

use super::{Cluster, ClusterError, Node, redis};

impl Cluster {
    /// Puts Redis's image into every node, and gives its reference.
    pub async fn install_redis(&self) -> Result<String, ClusterError> {
        let image = redis::image(self.engine()).await?;
        self.load(&image).await?;
        Ok(image.reference)
    }

    /// Puts an image into every node.
    pub async fn load(&self, image: &Image) -> Result<(), ClusterError> {
        try_join_all(self.nodes().iter().map(|node| node.import(image))).await.map(drop)
    }

    /// Readies every node for a cell: the bundle and its image if it lacks them, and its settings.
    pub async fn install(&self, bundle: &Bundle) -> Result<(), ClusterError> {
        let image = OnceLock::new();
        try_join_all(self.nodes().iter().map(|node| install_in(node, bundle, &image))).await?;
        self.tune_nodes().await
    }
}

async fn install_in(
    node: &Node,
    bundle: &Bundle,
    image: &OnceLock<Image>,
) -> Result<(), ClusterError> {
    // The note is written last, so that an install cut short is done again.
    const UNPACK: &str = r#"rm -rf "$1" && tar -x -C / && touch "$1/$2""#;
    let note = format!("installed-{}", bundle.digest());
    match node.run(&["test", "-e", &format!("{}/{note}", bundle::FOLDER)]).await {
        Err(ClusterError::Command { .. }) => {}
        other => return other.map(drop),
    }
    node.import(image.get_or_init(|| bundle.image())).await?;
    node.run_with_input(&["sh", "-c", UNPACK, "sh", bundle::FOLDER, &note], bundle.tar()).await?;
    Ok(())
}
