//! Changing manifests as the cell asks, and as little more as they need to start in the lab.

use std::collections::BTreeSet;

use lab_model::{ServerSettings, event::Role};
use serde_json::{Value, json};

use super::{
    App, KINDS, hook,
    object::{Object, items, items_mut, remove, slot},
    replicas::count_declared,
    scale::Scale,
    sort,
};
use crate::Cell;

/// What an API server adds, as `kubectl get -o yaml` shows it.
const SERVERS_OWN: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "ownerReferences",
    "finalizers",
    "selfLink",
];
/// What refers to nodes, classes and registries that the lab's cluster does not have.
const PLACEMENT: &[&str] = &[
    "nodeName",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "schedulerName",
    "priority",
    "priorityClassName",
    "runtimeClassName",
    "imagePullSecrets",
];
/// What leads outside, fixes an address, or gives nodes different backends.
const EXPOSURE: &[&str] = &[
    "clusterIPs",
    "externalIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "externalTrafficPolicy",
    "internalTrafficPolicy",
    "trafficDistribution",
    "healthCheckNodePort",
    "loadBalancerIP",
    "loadBalancerClass",
    "loadBalancerSourceRanges",
    "allocateLoadBalancerNodePorts",
];
/// Service annotations that give nodes different backends.
const TOPOLOGY_ANNOTATIONS: &[&str] =
    &["service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints"];
/// A request that fits any node, and still is a share beside the control plane.
const MILLICORES: f64 = 100.0;

/// An object, ready for the lab's cluster.
pub struct Fitted<'a> {
    /// As it was written.
    pub written: &'a Object,
    /// As it is to be applied.
    pub value: Value,
    /// Its part in the cell.
    pub role: Option<Role>,
    /// The name of the container that stands for its pods.
    pub container: &'a Value,
}

impl App {
    /// The objects to apply, in order.
    pub fn fitted(&self, cell: &Cell) -> Vec<Fitted<'_>> {
        self.set.applied.iter().map(|object| self.fit(object, cell)).collect()
    }

    /// Every image that the pods run.
    pub fn images(&self, cell: &Cell) -> BTreeSet<String> {
        let objects: Vec<_> = self.list_fitted_objects(cell).collect();
        let containers = objects.iter().flat_map(Object::all_containers);
        containers.filter_map(|it| it["image"].as_str().map(String::from)).collect()
    }

    pub(super) fn list_fitted_objects(&self, cell: &Cell) -> impl Iterator<Item = Object> {
        let fitted = self.fitted(cell).into_iter();
        fitted.map(|Fitted { written, value, .. }| Object {
            value,
            place: written.place.clone(),
            ..*written
        })
    }

    /// The hooks that change, by container. The others sleep too, since the server may need them.
    /// Other native sidecars do not, since kubelet stops them after the regular containers.
    pub(super) fn hooks(&self, settings: &ServerSettings) -> impl Iterator<Item = (usize, Value)> {
        let (seconds, is_changed) =
            (settings.pre_stop.duration().as_secs(), settings.pre_stop != self.settings.pre_stop);
        let regular_count = self.server.containers().len();
        let containers = self.server.all_containers().enumerate();
        containers
            .filter(move |&(index, it)| {
                is_changed
                    && (index == self.container
                        || (index < regular_count && hook::sleep_of(it) < seconds))
            })
            .filter_map(move |(index, it)| Some((index, hook::with_sleep(it, seconds)?)))
    }

    fn fit<'a>(&'a self, written: &'a Object, cell: &Cell) -> Fitted<'a> {
        let (mut value, role) = (written.value.clone(), self.role(written));
        remove(&mut value, &["status"]);
        remove(slot(&mut value, &["metadata"]), SERVERS_OWN);
        if sort::rank(written).is_some_and(|rank| !KINDS[rank].is_namespaced) {
            remove(slot(&mut value, &["metadata"]), &["namespace"]);
        }
        let is_server = *written == self.server;
        match written.kind() {
            "Service" => fit_service(&mut value),
            kind @ ("Deployment" | "StatefulSet") => {
                let (spec, scale) = (slot(&mut value, &["spec"]), self.get_scale(written, cell));
                *slot(spec, &["replicas"]) = scale.actual.into();
                scale.fit_strategy(kind, spec);
            }
            "Job" if written.spec()["manualSelector"] != true => {
                remove_generated_selector(&mut value)
            }
            "PodDisruptionBudget" => {
                self.sum_selected_pods(written, cell).fit_budget(slot(&mut value, &["spec"]));
            }
            _ => {}
        }
        if let Some(path) = written.template_path() {
            let pod = slot(slot(&mut value, path), &["spec"]);
            if is_server {
                self.override_server(pod, cell);
            }
            fit_pod(pod, &cell.server);
        }
        let main = if is_server { self.container } else { written.main_container() };
        let container = &written.get_container(main)["name"];
        Fitted { written, value, role, container }
    }

    fn get_scale(&self, workload: &Object, cell: &Cell) -> Scale {
        let worker_count = cell.cluster.workers;
        let actual = if *workload == self.server {
            cell.server.replicas
        } else {
            workload.replicas(worker_count)
        };
        let declared = count_declared(workload, &self.set.all, worker_count);
        Scale { declared: declared.into(), actual: actual.into() }
    }

    fn sum_selected_pods(&self, budget: &Object, cell: &Cell) -> Scale {
        let workloads = self.set.applied.iter().filter(|object| object.is_replicated());
        let selected = workloads.filter(|workload| budget.selects_pods_of(workload));
        let scales = selected.map(|workload| self.get_scale(workload, cell));
        scales.fold(Scale { declared: 0, actual: 0 }, |sum, scale| Scale {
            declared: sum.declared + scale.declared,
            actual: sum.actual + scale.actual,
        })
    }

    fn override_server(&self, pod: &mut Value, cell: &Cell) {
        let settings = &cell.server;
        // `self.settings.grace` is clamped to a cell's limits, so it may differ from the pod's.
        if settings.grace != self.settings.grace || cell.is_given("server", "grace") {
            pod["terminationGracePeriodSeconds"] = settings.grace.duration().as_secs().into();
        }
        for (index, hook) in self.hooks(settings) {
            let (key, index) = self.server.locate_container(index);
            *slot(&mut pod[key][index], &["lifecycle", "preStop"]) = hook;
        }
        let (key, index) = self.server.locate_container(self.container);
        let container = &mut pod[key][index];
        if let Some(image) = settings.images.get("") {
            *slot(container, &["image"]) = image.as_str().into();
        }
        let env = slot(container, &["env"]);
        let mut variables = items(env).to_vec();
        for (name, value) in &settings.env {
            // In its place, since later variables may refer to it.
            let variable = json!({ "name": name, "value": value });
            match variables.iter_mut().find(|it| it["name"] == **name) {
                Some(written) => *written = variable,
                None => variables.push(variable),
            }
        }
        *env = variables.into();
    }
}

fn fit_service(service: &mut Value) {
    if let Some(annotations) = service.pointer_mut("/metadata/annotations") {
        remove(annotations, TOPOLOGY_ANNOTATIONS);
    }
    let spec = slot(service, &["spec"]);
    remove(spec, EXPOSURE);
    if spec["type"] != "ExternalName" {
        remove(spec, &["type"]);
    }
    if spec["clusterIP"] != "None" {
        remove(spec, &["clusterIP"]);
    }
    items_mut(spec, "ports").iter_mut().for_each(|port| remove(port, &["nodePort"]));
}

/// The API server generates a Job's selector from its UID, and rejects the selector of a dumped Job.
fn remove_generated_selector(job: &mut Value) {
    remove(slot(job, &["spec"]), &["selector"]);
    if let Some(labels) = job.pointer_mut("/spec/template/metadata/labels") {
        remove(labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
    }
}

fn fit_pod(pod: &mut Value, settings: &ServerSettings) {
    remove(pod, PLACEMENT);
    for key in ["initContainers", "containers"] {
        for container in items_mut(pod, key) {
            let image = container["name"].as_str().and_then(|name| settings.images.get(name));
            if let Some(image) = image {
                *slot(container, &["image"]) = image.as_str().into();
            }
            *slot(container, &["imagePullPolicy"]) = "Never".into();
            let limit = millicores(&container["resources"]["limits"]["cpu"]);
            let cpu = format!("{}m", limit.unwrap_or(MILLICORES).min(MILLICORES));
            *slot(container, &["resources", "requests"]) = json!({ "cpu": cpu, "memory": "0" });
        }
    }
}

fn millicores(quantity: &Value) -> Option<f64> {
    match quantity.as_str().map(|text| text.strip_suffix('m').ok_or(text)) {
        Some(Ok(millis)) => millis.parse().ok(),
        Some(Err(cores)) => cores.parse().ok().map(|cores: f64| cores * 1e3),
        None => quantity.as_f64().map(|cores| cores * 1e3),
    }
}
