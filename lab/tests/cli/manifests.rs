//! Commands on manifests with several Services, charts and kustomizations. None makes a cluster.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Output,
};

use serde_json::json;

use crate::{json_lines, lab, own::NGINX};

fn get_case_path(name: &str) -> String {
    format!("{}/analysis/tests/own/cases/{name}.yaml", env!("CARGO_MANIFEST_DIR"))
}

fn check_case(name: &str) -> Output {
    let mut check = lab(&["check", "--json", "--manifests", "-"]);
    check.stdin(File::open(get_case_path(name)).unwrap()).output().unwrap()
}

#[track_caller]
fn assert_bad_input(output: &Output, expected: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && stderr.contains(expected), "{output:?}");
}

#[test]
fn check_prints_one_line_per_service_and_exits_1_if_a_rule_fails() {
    let output = check_case("several-services");
    let lines = json_lines(&output);
    let summary =
        lines.iter().map(|line| json!([line["service"], line["workload"], line["protocol"]]));
    assert_eq!(
        Vec::from_iter(summary),
        [json!(["web", "Deployment/web", "http1"]), json!(["cart", "Deployment/cart", "http1"])]
    );
    assert!(lines[1]["findings"].to_string().contains("survives-one-loss"));
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(check_case("cluster-dump").status.code(), Some(0));
}

#[test]
fn check_exits_3_if_a_service_is_not_linted() {
    let output = check_case("other-service");
    let web = &json_lines(&output)[0];
    assert!(web["service"] == "web" && web["untestable"].to_string().contains("selects no pod"));
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn check_prints_json_for_cells() {
    let output = lab(&["check", "--json", "reset"]).output().unwrap();
    assert!(output.status.success() && json_lines(&output)[0]["cell"] == "reset", "{output:?}");
}

#[test]
fn run_and_advise_refuse_missing_secrets_and_meshes() {
    for command in ["run", "advise"] {
        for (case, expected) in
            [("missing-secret", "`web-keys`"), ("mesh-injection", "Istio sidecar")]
        {
            let output = lab(&[command, "--manifests", &get_case_path(case)]).output().unwrap();
            assert_bad_input(&output, expected);
        }
    }
}

/// Writes a program that prints the example if its first argument is `subcommand`.
fn install_renderer(directory: &Path, program: &str, subcommand: &str) {
    let path = directory.join(program);
    fs::write(&path, format!("#!/bin/sh\n[ $1 = {subcommand} ] && /bin/cat '{NGINX}'\n")).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn charts_and_kustomizations_are_rendered_from_path() {
    for (file, argument, program, subcommand, suggested) in [
        ("app/Chart.yaml", "app", "helm", "template", "`helm template ./app`"),
        ("app/shop.tgz", "app/shop.tgz", "helm", "template", "`helm template ./app/shop.tgz`"),
        (
            "app/kustomization.yml",
            "app/kustomization.yml",
            "kustomize",
            "build",
            "`kustomize build ./app`",
        ),
        ("app/Kustomization", ".", "kubectl", "kustomize", "`kustomize build ./app`"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        fs::create_dir(root.join("app")).unwrap();
        fs::write(root.join(file), "").unwrap();
        let mut check = lab(&["check", "--json", "--manifests", argument]);
        check.current_dir(root).env("PATH", root);
        assert_bad_input(&check.output().unwrap(), suggested);
        install_renderer(root, program, "other");
        assert_bad_input(&check.output().unwrap(), &format!("`{program}` failed"));
        install_renderer(root, program, subcommand);
        assert_eq!(json_lines(&check.output().unwrap())[0]["service"], "web");
    }
}

#[test]
fn overlays_of_one_workload_must_be_chosen() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    for overlay in ["production", "staging"] {
        fs::create_dir(root.join(overlay)).unwrap();
        fs::write(root.join(overlay).join("kustomization.yaml"), "").unwrap();
    }
    install_renderer(root, "kustomize", "build");
    let mut check = lab(&["check", "--manifests", "."]);
    assert_bad_input(
        &check.current_dir(root).env("PATH", root).output().unwrap(),
        "./production\n  ./staging",
    );
}
