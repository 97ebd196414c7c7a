//! Cordons that the API server knows to be one lab's, so that nobody else's is ever lifted.

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use lab_model::NodeName;
use serde_json::{Value, json};

use super::Place;

/// A field that its manager ceases to apply goes away, unless another manager has set it too.
///
/// Labs that share a cluster differ in their namespace, whose 63 characters fit a manager's 128.
fn manager(place: &Place) -> String {
    format!("lab-cordon-{}", place.namespace)
}

pub(crate) async fn cordon(kube: &Client, place: &Place, node: &NodeName) -> kube::Result<()> {
    apply(kube, place, json!({ "name": node }), json!({ "unschedulable": true })).await
}

pub(crate) async fn uncordon(kube: &Client, place: &Place, node: &NodeName) -> kube::Result<()> {
    lift(kube, place, &format!("metadata.name={node}")).await
}

/// Lifts every cordon that a lab in that place has set.
pub(crate) async fn uncordon_all(kube: &Client, place: &Place) -> kube::Result<()> {
    lift(kube, place, "spec.unschedulable=true").await
}

async fn lift(kube: &Client, place: &Place, selector: &str) -> kube::Result<()> {
    let (among, ours) = (ListParams::default().fields(selector), Some(manager(place)));
    for node in Api::<Node>::all(kube.clone()).list_metadata(&among).await? {
        if node.managed_fields().iter().any(|it| it.manager == ours) {
            // With its uid, a node that has just been removed is not made again.
            let metadata = json!({ "name": node.name_any(), "uid": node.uid() });
            apply(kube, place, metadata, json!({})).await?;
        }
    }
    Ok(())
}

async fn apply(kube: &Client, place: &Place, metadata: Value, spec: Value) -> kube::Result<()> {
    let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec });
    let name = metadata["name"].as_str().unwrap_or_default();
    let ours = PatchParams::apply(&manager(place)).force();
    Api::<Node>::all(kube.clone()).patch(name, &ours, &Patch::Apply(&node)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeSet,
        convert::Infallible,
        sync::{Arc, Mutex},
    };

    use hyper::{Request, Response};
    use kube::client::Body;

    use super::*;

    /// Each cordon, as its node and its manager.
    type Cordons = Arc<Mutex<BTreeSet<(String, String)>>>;

    /// It lists the cordoned nodes, and takes applies to them.
    fn api_server(cordons: Cordons) -> Client {
        let answer = async |cordons: Cordons, request: Request<Body>| {
            let (head, body) = request.into_parts();
            let applied = serde_json::from_slice::<Value>(&body.collect_bytes().await.unwrap());
            let mut cordons = cordons.lock().unwrap();
            let Ok(node) = applied else {
                let item = |(name, manager): &(String, String)| json!({ "metadata": { "name": name, "managedFields": [{ "manager": manager }] } });
                return json!({ "metadata": {}, "items": Vec::from_iter(cordons.iter().map(item)) });
            };
            let mut query = head.uri.query().unwrap().split('&');
            let manager = query.find_map(|it| it.strip_prefix("fieldManager=")).unwrap();
            assert!(manager.len() <= 128);
            let cordon = (node["metadata"]["name"].as_str().unwrap().into(), manager.into());
            match node["spec"]["unschedulable"] == true {
                true => cordons.insert(cordon),
                false => cordons.remove(&cordon),
            };
            node
        };
        let serve = move |request| {
            let answer = answer(cordons.clone(), request);
            async {
                Ok::<_, Infallible>(Response::new(Body::from(
                    answer.await.to_string().into_bytes(),
                )))
            }
        };
        Client::new(tower::service_fn(serve), "default")
    }

    #[tokio::test]
    async fn a_lab_lifts_its_own_cordons_and_no_other_labs() {
        let cordons = Cordons::default();
        let kube = api_server(cordons.clone());
        let cordoned = || Vec::from_iter(cordons.lock().unwrap().iter().map(|it| it.0.clone()));
        let [own, one, longest] = [Place::own(), Place::guest("n"), Place::guest(&"n".repeat(63))];
        for (place, node) in [(&own, "a"), (&one, "b"), (&longest, "c")] {
            cordon(&kube, place, &node.into()).await.unwrap();
        }
        uncordon_all(&kube, &one).await.unwrap();
        assert_eq!(cordoned(), ["a", "c"]);
        uncordon(&kube, &longest, &"c".into()).await.unwrap();
        assert_eq!(cordoned(), ["a"]);
        uncordon_all(&kube, &Place::own()).await.unwrap();
        assert!(cordoned().is_empty());
    }
}
