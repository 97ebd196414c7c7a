//! The user's own manifests, and advice on them.

mod advise;
mod files;
mod lint;
mod manifests;
mod ports;
mod references;
mod remedies;
mod replicas;
mod services;
mod targets;
mod traffic;

use std::fs;

use lab_analysis::{Cell, CellError};
use serde_json::{Value, json};

const NGINX: &str = include_str!("../../../../examples/nginx.yaml");

/// The text of a file in `cases/`, which is headed by its expected result.
fn read_case(name: &str) -> String {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/own/cases");
    fs::read_to_string(format!("{directory}/{name}.yaml")).unwrap()
}

/// A deletion on manifests with this text. `given` is the rest of the cell.
fn cell(manifests: &str, mut given: Value) -> Result<Cell, CellError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.yaml");
    fs::write(&path, manifests).unwrap();
    given["server"]["manifests"] = json!(path);
    given["runs"] = 3.into();
    if given["trigger"].is_null() {
        given["trigger"] = json!({ "kind": "pod-deletion" });
    }
    Cell::from_flags(&given)
}

/// The object `KIND/NAME` as a run of `cell` applies it.
fn get_fitted(cell: &Cell, object: &str) -> Value {
    let all = cell.app.as_ref().unwrap().fitted(cell);
    all.into_iter().find(|fitted| fitted.written.to_string() == object).unwrap().value
}

#[track_caller]
fn assert_refused(manifests: &str, given: Value, why: &str) {
    let complaint = cell(manifests, given).unwrap_err().to_string();
    assert!(complaint.contains(why), "{complaint}");
}

/// The example, with these lines in its container.
fn nginx_with(lines: &str) -> String {
    NGINX.replace("          ports:", &format!("          {lines}\n          ports:"))
}
