//! Manifests and cells as editors save them, with slips, and damaged.

use std::fs;

use lab_analysis::{Cell, catalog, lint, manifests::gate, schedule};
use lab_mutation::{change, seeded};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{NGINX, cell, nginx_with};

/// All that `lab check` and `lab run` ask of a cell before they make a cluster.
fn use_in_every_way(cell: &Cell) {
    assert!(schedule::estimate(std::slice::from_ref(cell)).0 > 0);
    assert!(!cell.prediction().is_empty() && lint::check(cell).iter().all(|it| !it.why.is_empty()));
    assert_eq!(
        Cell::parse(&cell.to_yaml(), "").unwrap(),
        Cell { app: None, given: Default::default(), ..cell.clone() }
    );
    if let Some(app) = &cell.app {
        gate(cell).iter().flatten().for_each(|it| assert!(!app.fitted(it).is_empty()));
    }
}

#[test]
fn files_as_windows_saves_them_give_the_same_cell() {
    let folder = tempfile::tempdir().unwrap();
    let read = |save: fn(&str) -> Vec<u8>| {
        let cell = "# Café\nserver: { manifests: app.yaml }\ntrigger:\n  kind: crash\n";
        fs::write(folder.path().join("app.yaml"), save(NGINX)).unwrap();
        fs::write(folder.path().join("cell.yaml"), save(cell)).unwrap();
        Cell::read(&folder.path().join("cell.yaml")).map_err(|error| error.to_string())
    };
    fn notepad(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }
    let clean = read(|text| text.into());
    assert!(clean.is_ok());
    assert_eq!(read(|text| notepad(text).into()), clean);
    assert_eq!(read(|it| notepad(it).encode_utf16().flat_map(u16::to_le_bytes).collect()), clean);
    let latin = read(|text| text.chars().map(|it| it as u8).collect());
    assert_eq!(latin.unwrap_err(), "line 1: it is not UTF-8 text; save it as that");
}

#[test]
fn a_slip_that_would_leave_a_setting_without_effect_is_refused() {
    let spelled = "app.yaml:2: Deployment/web has `prestop`, which Kubernetes spells `preStop`";
    for (manifests, why) in [
        (nginx_with("lifecycle: { prestop: { sleep: { seconds: 5 } } }"), spelled),
        (
            nginx_with("lifecycle: { preStop: { sleep: { seconds: 5s } } }"),
            "number as its `seconds`",
        ),
        (NGINX.replace("replicas", "Replicas"), "spells `replicas`"),
        (NGINX.replace("readinessProbe", "\u{a0}readiness_probe"), "spells `readinessProbe`"),
        (NGINX.replace("periodSeconds: 1", "periodSeconds: \"1\""), "with no quotes"),
        (NGINX.replace("  replicas", "\treplicas"), "line 7: "),
        (format!("```yaml\n{NGINX}```\n"), "remove the ``` fences"),
    ] {
        let complaint = cell(&manifests, json!({})).unwrap_err().to_string();
        assert!(complaint.contains(why), "{complaint}");
    }
    assert!(cell(&NGINX.replace("app: web", "Spec: web"), json!({})).is_ok());
}

#[test]
fn many_aliases_of_one_anchor_are_no_bomb() {
    let aliases = format!("args: [&flag a{}]", ", *flag".repeat(500));
    let app = cell(&nginx_with(&aliases), json!({})).unwrap().app.unwrap();
    assert_eq!(app.container()["args"], json!(vec!["a"; 501]));
}

#[test]
fn a_damaged_cell_is_refused_or_can_be_used() {
    let cells = catalog::cells();
    let texts: Vec<_> = cells.iter().map(Cell::to_yaml).collect();
    proptest!(seeded(300), |(text in lab_mutation::text(&texts))| {
        Cell::parse(&text, "test").iter().for_each(use_in_every_way);
    });
    proptest!(seeded(300), |(cell in select(cells), change in change())| {
        let mut tree = json!(cell);
        change.apply(&mut tree);
        Cell::parse(&tree.to_string(), "test").iter().for_each(use_in_every_way);
    });
}

#[test]
fn damaged_manifests_are_refused_or_can_be_fitted() {
    const SHOP: &str = include_str!("shop.yaml");
    let given =
        json!({ "server": { "service": "shop", "port": 80, "preStop": "9s", "grace": "1min" } });
    let objects: Vec<Value> =
        serde_saphyr::from_str_multiple(&SHOP.replace("tier: web, ", "")).unwrap();
    let whole = json!({ "kind": "List", "items": objects });
    use_in_every_way(&cell(&whole.to_string(), given.clone()).unwrap());
    proptest!(seeded(200), |(text in lab_mutation::text(&[SHOP]), changes in vec(change(), 1..4))| {
        let mut tree = whole.clone();
        changes.iter().for_each(|change| change.apply(&mut tree));
        for text in [text, tree.to_string()] {
            cell(&text, given.clone()).iter().for_each(use_in_every_way);
        }
    });
}
