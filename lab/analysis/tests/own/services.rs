//! Which Services are linted and tested, and which objects are applied.

use std::fs;

use lab_analysis::{CellError, manifests::ServiceCells};
use serde_json::{Value, json};

use crate::{NGINX, assert_refused, cell, get_fitted, read_case};

fn list_services(manifests: &str, mut given: Value) -> Result<Vec<ServiceCells>, CellError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifests).unwrap();
    given["server"]["manifests"] = json!(file.path());
    given["trigger"] = json!({ "kind": "pod-deletion" });
    ServiceCells::from_flags(&given)
}

#[test]
fn headless_twin_is_redundant_and_service_without_selector_is_ignored() {
    let add_service = |manifests: &str, name: &str, spec: &str| {
        let metadata = format!("apiVersion: v1\nkind: Service\nmetadata: {{ name: {name} }}");
        format!("{manifests}---\n{metadata}\nspec: {{ {spec}, ports: [{{ port: 80 }}] }}\n")
    };
    let peers = "clusterIP: None, publishNotReadyAddresses: true, selector: { app: web }";
    let manifests = add_service(&add_service(NGINX, "peers", peers), "external", "type: ClusterIP");
    let services = list_services(&manifests, json!({})).unwrap();
    let found = Vec::from_iter(
        services.iter().map(|service| (service.name.as_str(), service.is_redundant)),
    );
    assert_eq!(found, [("web", false), ("peers", true)]);
    let findings = lab_analysis::lint::check(&services[1].cells[0]);
    assert!(findings.iter().all(|finding| finding.rule != "serves-until-dropped"), "{findings:?}");
}

#[test]
fn cell_names_are_unique_across_namespaces() {
    let move_to = |namespace| {
        NGINX.replace("  name: web\n", &format!("  name: web\n  namespace: {namespace}\n"))
    };
    let manifests = [move_to("blue"), move_to("green")].join("---\n");
    let services = list_services(&manifests, json!({})).unwrap();
    let names: Vec<_> =
        services.iter().map(|service| [&service.name, &service.cells[0].name]).collect();
    assert_eq!(names, [["blue/web", "blue.web"], ["green/web", "green.web"]]);

    let narrowed =
        list_services(&manifests, json!({ "server": { "service": "green/web" } })).unwrap();
    assert_eq!((narrowed.len(), &*narrowed[0].cells[0].name), (1, "green.web"));
}

#[test]
fn service_without_pods_is_never_replaced_by_another() {
    let manifests = read_case("other-service");
    let [web, exporter] = &list_services(&manifests, json!({})).unwrap()[..] else { panic!() };
    assert!(web.cells.is_empty() && web.untestable.as_ref().unwrap().contains("selects no pod"));
    assert_eq!((exporter.cells.len(), &exporter.untestable), (1, &None));
    assert_refused(&manifests, json!({}), "web (in front of nothing)");
}

#[test]
fn untestable_services_keep_their_workloads_for_lint() {
    let second_workload =
        NGINX.split("---").next().unwrap().replace("  name: web", "  name: canary");
    for (manifests, workload_count, reason) in [
        (format!("{NGINX}  clusterIP: None\n"), 1, "headless"),
        (
            NGINX.replace("      containers:", "      hostNetwork: true\n      containers:"),
            1,
            "hostNetwork",
        ),
        (format!("{NGINX}---\n{second_workload}"), 2, "Deployment/web and Deployment/canary"),
        (NGINX.replace("Deployment", "Rollout"), 1, "Rollout/web"),
        (NGINX.replace("Deployment", "deployment"), 0, "skipped deployment/web"),
        (NGINX.replace("apps/v1", "extensions/v1beta1"), 0, "extensions/v1beta1"),
        (NGINX.replace("targetPort: http", "protocol: UDP"), 0, "no TCP port"),
    ] {
        let service = list_services(&manifests, json!({})).unwrap().remove(0);
        assert_eq!(service.cells.len(), workload_count, "{reason}");
        assert!(service.untestable.as_ref().unwrap().contains(reason), "{service:?}");
    }
}

#[test]
fn service_specific_flag_needs_a_single_testable_service() {
    let given = json!({ "clients": { "path": "/cart" } });
    let error = list_services(&read_case("several-services"), given.clone()).unwrap_err();
    assert!(error.to_string().contains("`--path` applies to one Service"), "{error}");

    let services = list_services(&read_case("other-service"), given).unwrap();
    assert_eq!(services[1].cells[0].clients.path.as_deref(), Some("/cart"));
    let named_image = json!({ "server": { "images": { "cart": "cart:2" } } });
    assert_eq!(list_services(&read_case("several-services"), named_image).unwrap().len(), 2);
}

#[test]
fn entrances_belong_to_the_service_that_they_lead_to() {
    let ingress = "---\n{ kind: Ingress, metadata: { name: shop }, spec: { defaultBackend: { service: { name: web } } } }";
    let services = list_services(&(read_case("several-services") + ingress), json!({})).unwrap();
    let entrances =
        services.iter().map(|service| service.cells[0].app.as_ref().unwrap().entrances.concat());
    assert_eq!(Vec::from_iter(entrances), ["Ingress/shop", ""]);
}

#[test]
fn cluster_dump_applies_only_the_users_objects() {
    let dump = read_case("cluster-dump");
    for manifests in [dump.replace("kube-proxy", "aws-node"), dump] {
        let cell = cell(&manifests, json!({})).unwrap();
        let fitted = cell.app.as_ref().unwrap().fitted(&cell);
        let applied: Vec<_> = fitted.iter().map(|object| object.written.to_string()).collect();
        assert_eq!(applied, ["Service/web", "Deployment/web"]);
    }
    let add_on = NGINX.replace("  name: web\n", "  name: web\n  namespace: kube-system\n");
    assert!(cell(&add_on, json!({})).is_ok());
}

#[test]
fn mesh_injection_is_refused_unless_pods_opt_out() {
    assert_refused(
        &read_case("mesh-injection"),
        json!({}),
        "an Istio sidecar (`istio-injection: enabled`",
    );
    let label = |key: &str, value: &str| json!({ "labels": { key: value } });
    let annotate = |key: &str, value: &str| json!({ "annotations": { key: value } });
    let (inject, mode, linkerd) =
        ("sidecar.istio.io/inject", "istio.io/dataplane-mode", "linkerd.io/inject");
    for (mut namespace, mut pod, is_meshed) in [
        (label("istio.io/rev", "canary"), json!({}), true),
        (json!({}), label("istio.io/rev", "canary"), true),
        (json!({}), label(inject, "true"), true),
        (json!({}), annotate(inject, "true"), true),
        (label("istio-injection", "enabled"), label(inject, "false"), false),
        (label("istio.io/rev", "canary"), annotate(inject, "false"), false),
        (label("istio-injection", "disabled"), label(inject, "true"), false),
        (label(mode, "ambient"), json!({}), true),
        (json!({}), label(mode, "ambient"), true),
        (label(mode, "ambient"), label(mode, "none"), false),
        (annotate(linkerd, "enabled"), json!({}), true),
        (json!({}), annotate(linkerd, "ingress"), true),
        (annotate(linkerd, "enabled"), annotate(linkerd, "disabled"), false),
        (
            label("config.linkerd.io/admission-webhooks", "disabled"),
            annotate(linkerd, "enabled"),
            false,
        ),
    ] {
        (namespace["name"], pod["labels"]["app"]) = ("shop".into(), "web".into());
        let workload = NGINX
            .replace("    metadata:\n      labels: { app: web }", &format!("    metadata: {pod}"));
        let manifests =
            format!("{workload}---\n{}", json!({ "kind": "Namespace", "metadata": namespace }));
        let service = list_services(&manifests, json!({})).unwrap().remove(0);
        assert_eq!(service.untestable.is_some(), is_meshed, "{namespace} {pod}");
    }
    assert_refused(&NGINX.replace("name: nginx", "name: istio-proxy"), json!({}), "mesh sidecar");
}

#[test]
fn dumped_job_loses_its_generated_selector() {
    let job = "---\n{ apiVersion: batch/v1, kind: Job, metadata: { name: migrate }, spec: { \
        selector: { matchLabels: &uid { controller-uid: a } }, template: { metadata: { labels: *uid } } } }";
    let job = get_fitted(&cell(&format!("{NGINX}{job}"), json!({})).unwrap(), "Job/migrate");
    assert!(!job.to_string().contains("controller-uid"), "{job}");
}
