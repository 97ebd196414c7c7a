//! An empty folder for each volume claim, bound ahead, so that no provisioner is needed.

use futures::future::try_join_all;
use lab_analysis::manifests::{Fitted, items_mut, slot};
use lab_model::event::Role;
use serde_json::{Value, json};

use super::{Instance, apply};
use crate::cluster::{Cluster, ClusterError};

pub(super) const KIND: &str = "PersistentVolume";
const FOLDER: &str = "/var/lab-volumes";

/// A claim that the manifests make, or that a StatefulSet of theirs will.
struct Claim {
    namespace: String,
    name: String,
    spec: Value,
    /// The server's must be on every node, or a drain could never end.
    is_servers: bool,
}

impl Instance {
    pub(super) async fn provide_volumes(
        &self,
        cluster: &Cluster,
        objects: &mut [Fitted<'_>],
    ) -> Result<(), ClusterError> {
        let claims: Vec<_> = objects.iter_mut().flat_map(|it| self.claims(it)).collect();
        if claims.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> =
            (0..claims.len()).map(|index| format!("{FOLDER}/{}-{index}", self.tag)).collect();
        let script = format!("rm -rf {FOLDER}; mkdir -p -m 777 {}", paths.join(" "));
        let workers = cluster.workers();
        try_join_all(workers.iter().map(async |node| node.run(&["sh", "-c", &script]).await))
            .await?;

        for (index, (claim, path)) in claims.into_iter().zip(paths).enumerate() {
            let nodes = workers.iter().take(if claim.is_servers { workers.len() } else { 1 });
            let nodes: Vec<_> = nodes.map(|node| &node.name).collect();
            let on_nodes =
                json!({ "key": "kubernetes.io/hostname", "operator": "In", "values": nodes });
            let mut volume = json!({
                "apiVersion": "v1",
                "kind": KIND,
                "metadata": { "name": format!("lab-{}-{index}", self.tag) },
                "spec": {
                    "capacity": { "storage": "1Pi" },
                    "accessModes": claim.spec["accessModes"],
                    "claimRef": { "namespace": claim.namespace, "name": claim.name },
                    "hostPath": { "path": path },
                    "nodeAffinity": { "required": { "nodeSelectorTerms": [{ "matchExpressions": [on_nodes] }] } },
                },
            });
            self.label(&mut volume, None);
            apply(&cluster.kube(), volume).await?;
        }
        Ok(())
    }

    /// Also frees them of the storage that they were written for.
    fn claims(&self, Fitted { written, value, role, .. }: &mut Fitted<'_>) -> Vec<Claim> {
        let claim = |name: String, spec: &Value, is_servers| Claim {
            namespace: written.namespace().into(),
            name,
            spec: spec.clone(),
            is_servers,
        };
        if written.kind() == "PersistentVolumeClaim" {
            let volumes = self.own(Role::Server).and_then(|it| it.pod()["volumes"].as_array());
            let mut used =
                volumes.into_iter().flatten().map(|it| &it["persistentVolumeClaim"]["claimName"]);
            return vec![claim(
                written.name().into(),
                plain(value),
                used.any(|it| it == written.name()),
            )];
        }
        // One more than it has, for a trigger that scales out.
        let ordinals = 0..=value["spec"]["replicas"].as_u64().unwrap_or(0);
        let mut claims = Vec::new();
        let spec = value.get_mut("spec");
        for template in spec.map(|it| items_mut(it, "volumeClaimTemplates")).unwrap_or_default() {
            self.label(template, None);
            let stem = format!(
                "{}-{}",
                template["metadata"]["name"].as_str().unwrap_or_default(),
                written.name()
            );
            let (spec, is_servers) = (plain(template), *role == Some(Role::Server));
            claims
                .extend(ordinals.clone().map(|it| claim(format!("{stem}-{it}"), spec, is_servers)));
        }
        claims
    }
}

fn plain(claim: &mut Value) -> &Value {
    let spec = slot(claim, &["spec"]);
    let modes = spec.get("accessModes").cloned().unwrap_or(json!(["ReadWriteOnce"]));
    *spec = json!({ "accessModes": modes, "resources": spec["resources"], "storageClassName": "" });
    spec
}
