//! Manifests as people write them.

use std::fs;

use lab_analysis::{Cell, Override, lint, manifests::gate};
use lab_model::{Period, Protocol};
use serde_json::{Value, json};

use crate::{NGINX, assert_refused, cell, get_fitted, nginx_with};

const SHOP: &str = include_str!("shop.yaml");

fn shop(mut given: Value) -> Cell {
    (given["server"]["service"], given["server"]["port"]) = ("shop".into(), 80.into());
    cell(SHOP, given).unwrap()
}

#[test]
fn a_chart_gives_its_service_its_settings_and_what_was_skipped() {
    let cell = shop(json!({}));
    let (app, server) = (cell.app.as_ref().unwrap(), &cell.server);
    assert_eq!(
        (app.server.to_string(), app.server.namespace()),
        ("Deployment/shop".into(), "store")
    );
    assert_eq!((app.port, app.target_port, &app.container()["name"]), (80, 8443, &json!("shop")));
    assert_eq!(
        (server.replicas, server.pre_stop, server.grace),
        (3, Period::seconds(4), Period::seconds(45))
    );
    assert_eq!((cell.clients.protocol, cell.clients.connections), (Protocol::Grpc, 8));
    let skipped: Vec<_> = app.skipped.iter().filter_map(|it| it.split(' ').next()).collect();
    assert_eq!(skipped, ["HorizontalPodAutoscaler/shop", "Pod/shop-test"]);
    assert_eq!(app.entrances, ["the LoadBalancer Service/shop"]);
}

#[test]
fn objects_are_fitted_to_the_lab_and_take_the_overrides() {
    let images = json!({ "": "shop:2", "postgres": "postgres:16" });
    let cell =
        shop(json!({ "server": { "env": { "MODE": "test" }, "images": images, "preStop": "6s" } }));
    let service = get_fitted(&cell, "Service/shop");
    assert_eq!(
        service["spec"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["ports", "selector"]
    );
    assert!(
        service["spec"]["ports"][0]["nodePort"].is_null()
            && service["metadata"]["resourceVersion"].is_null()
    );

    let pod = &get_fitted(&cell, "Deployment/shop")["spec"]["template"]["spec"];
    let [agent, server] = [0, 1].map(|index| &pod["containers"][index]);
    assert_eq!(
        (&pod["nodeSelector"], &pod["volumes"][0]["secret"]["defaultMode"]),
        (&Value::Null, &json!(0o440))
    );
    assert_eq!(
        server["env"],
        json!([{ "name": "MODE", "value": "test" }, { "name": "OTHER", "value": "$(MODE)" }])
    );
    assert_eq!(server["resources"]["requests"], json!({ "cpu": "50m", "memory": "0" }));
    assert_eq!(server["lifecycle"]["preStop"]["exec"]["command"], json!(["sleep", "6"]));
    assert_eq!(agent["lifecycle"]["preStop"], json!({ "sleep": { "seconds": 6 } }));
    assert_eq!(
        Vec::from_iter(cell.app.as_ref().unwrap().images(&cell)),
        ["example.com/agent", "example.com/migrate", "postgres:16", "shop:2"]
    );
}

#[test]
fn a_choice_that_is_open_or_wrong_lists_the_candidates() {
    let server = |server: Value| json!({ "server": server });
    assert_refused(
        SHOP,
        json!({}),
        "db (in front of StatefulSet/db)\n  shop (in front of Deployment/shop)",
    );
    assert_refused(
        SHOP,
        server(json!({ "service": "shop", "port": 81 })),
        "80 (grpc-api)\n  9090 (metrics)",
    );
    assert_refused(NGINX, server(json!({ "service": "wbe" })), "no Service `wbe`");
    assert_refused(NGINX, server(json!({ "images": { "ngnix": "a" } })), "one of these:\n  nginx");
    assert_refused(
        NGINX,
        json!({ "trigger": { "kind": "rst", "target": "db" } }),
        "Deployment/web",
    );
}

#[test]
fn what_could_never_be_served_is_refused_with_its_line() {
    let line = NGINX.lines().position(|it| it == "apiVersion: v1").unwrap() + 1;
    let unselected = NGINX.replace("selector: { app: web }", "selector: { app: www }");
    assert_refused(
        &unselected,
        json!({}),
        &format!("app.yaml:{line}: Service/web would have no endpoints"),
    );
    assert_refused(
        &NGINX.replace("targetPort: http", "targetPort: web"),
        json!({}),
        r#"a port named "web""#,
    );
    assert_refused(&format!("{NGINX}  clusterIP: None\n"), json!({}), "is headless");
    assert_refused(&NGINX.replace("Deployment", "Rollout"), json!({}), "in front of Rollout/web");
    assert_refused(&NGINX.replace("replicas: 2", "replicas: '2'"), json!({}), "a whole number");
    assert_refused("# nothing\n", json!({}), "no Service");
    assert_refused("a: b\n{{- if .Values.x }}\n", json!({}), "render it first");
}

#[test]
fn a_key_that_would_have_no_effect_is_refused() {
    assert_refused(NGINX, json!({ "server": { "shutdownHold": "1s" } }), "only for the built-in");
    assert_refused(NGINX, json!({ "trigger": { "kind": "app-stall" } }), "cannot run on manifests");
    assert_refused(NGINX, json!({ "clients": { "path": "x" } }), "must begin with `/`");
    assert_refused(NGINX, json!({ "clients": { "deregistrationDelay": "1s" } }), "`via: proxy`");
    let hooked = nginx_with("lifecycle: { preStop: { httpGet: { port: 80 } } }");
    assert_refused(&hooked, json!({ "server": { "preStop": "1s" } }), "no command or sleep");
    let other: Override = "server.service=db".parse().unwrap();
    assert!(shop(json!({})).with_overrides(&[other]).unwrap_err().to_string().contains("`--set`"));
}

#[test]
fn no_shape_of_an_object_causes_a_panic() {
    let whole: Vec<Value> = serde_saphyr::from_multiple(NGINX).unwrap();
    let whole = json!({ "kind": "List", "items": whole });
    let (mut open, mut accepted) = (vec![String::new()], 0);
    while let Some(pointer) = open.pop() {
        match whole.pointer(&pointer).unwrap() {
            Value::Object(map) => open.extend(map.keys().map(|key| format!("{pointer}/{key}"))),
            Value::Array(list) => open.extend((0..list.len()).map(|it| format!("{pointer}/{it}"))),
            _ => {}
        }
        for odd in [json!(null), json!("text"), json!([[]]), json!({}), json!(u64::MAX)] {
            let mut changed = whole.clone();
            *changed.pointer_mut(&pointer).unwrap() = odd;
            let given =
                json!({ "server": { "preStop": "1s", "grace": "9s", "env": { "A": "b" } } });
            if let Ok(cell) = cell(&changed.to_string(), given) {
                accepted += usize::from(!cell.app.as_ref().unwrap().fitted(&cell).is_empty());
                assert!(!lint::check(&cell).is_empty());
            }
        }
    }
    assert!(accepted > 20, "{accepted}");
}

#[test]
fn secrets_stay_out_of_records_and_messages() {
    let clients = json!({ "headers": { "Authorization": "Bearer t0ken", "Host": "shop.example" } });
    let cell = shop(json!({ "server": { "env": { "KEY": "p4ssword" } }, "clients": clients }));
    let said = "hunter2 aHVudGVyMg== second line p4ssword Bearer t0ken at shop.example";
    let app = cell.app.as_ref().unwrap();
    assert_eq!(app.redact(said), format!("{}at shop.example", "(hidden) ".repeat(5)));

    let recorded = format!("{} {app:?}", json!(cell.redacted()));
    assert!(
        ["hunter2", "aHVud", "t0ken", "p4ssword"].iter().all(|it| !recorded.contains(it)),
        "{recorded}"
    );
    serde_json::from_value::<Cell>(json!(cell.redacted())).unwrap().validate().unwrap();

    let broken = SHOP.replace("aHVudGVyMg== }", "aHVudGVyMg== ]");
    let complaint = crate::cell(&broken, json!({})).unwrap_err().to_string();
    assert!(complaint.contains("line") && !complaint.contains("aHVud"), "{complaint}");
}

#[test]
fn lint_reads_the_manifests() {
    let findings = lint::check(&shop(json!({})));
    let verdicts: Vec<_> =
        findings.iter().map(|it| format!("{} {}", it.rule, it.verdict)).collect();
    let expected = [
        "serves-until-dropped holds",
        "hook-runs depends",
        "shutdown-fits-grace holds",
        "ready-before-traffic fails",
        "survives-one-loss holds",
        "rollout-keeps-a-replica fails",
        "signal-reaches-server depends",
    ];
    assert_eq!(verdicts, expected);
}

#[test]
fn the_gate_has_each_trigger_that_the_workload_can_go_through() {
    let names = |manifests: &str| {
        let cells = gate(&cell(manifests, json!({})).unwrap()).into_iter().flatten();
        Vec::from_iter(
            cells.inspect(|it| assert_eq!(it.prediction(), "no request fails")).map(|it| it.name),
        )
    };
    assert_eq!(names(NGINX), ["web-deletion", "web-rolling-update", "web-drain"]);
    assert_eq!(
        names(&NGINX.replace("Deployment", "DaemonSet")),
        ["web-deletion", "web-rolling-update"]
    );
}

#[test]
fn a_cell_finds_a_folder_beside_it_and_aims_at_its_database() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    };
    write("k8s/deep/shop.YML", &format!("\u{feff}{}", SHOP.replace('\n', "\r\n")));
    write("k8s/README.md", "{{");
    let yaml = "server: { manifests: k8s, service: shop, port: grpc-api, replicas: 2 }\n\
                trigger: { kind: blackhole, target: statefulset/db }";
    let path = write("cell.yaml", yaml);
    let cell = Cell::read(&path).unwrap();
    assert_eq!(cell.app.unwrap().dependency.as_ref().unwrap().to_string(), "StatefulSet/db");
    assert_eq!(cell.server.replicas, 2);
}
