//! The default traffic for users' manifests.

use lab_analysis::{Cell, Override};
use serde_json::json;

use crate::{NGINX, cell};

fn get_traffic(cell: &Cell) -> (u16, f64) {
    (cell.clients.connections, cell.clients.new_connection_share)
}

#[test]
fn default_is_mixed_unless_connections_are_given_by_flag_or_override() {
    for (key, value, expected) in [
        ("protocol", json!("http1"), (8, 0.5)),
        ("protocol", json!("h2c"), (8, 0.5)),
        ("protocol", json!("grpc"), (8, 0.5)),
        ("protocol", json!("tcp"), (0, 0.0)),
        ("via", json!("proxy"), (1, 0.5)),
        ("every", json!("200ms"), (2, 0.5)),
        ("connections", json!(0), (0, 0.0)),
        ("connections", json!(2), (2, 0.0)),
        ("newConnectionShare", json!(0.25), (8, 0.25)),
    ] {
        let given = cell(NGINX, json!({ "clients": { key: value } })).unwrap();
        assert_eq!(get_traffic(&given), expected, "{key}: {value}");

        let setting: Override = format!("clients.{key}={value}").parse().unwrap();
        let overridden = cell(NGINX, json!({})).unwrap().with_overrides(&[setting]).unwrap();
        assert_eq!(get_traffic(&overridden[0]), expected, "--set {key}={value}");
    }
}

#[test]
fn new_connection_share_outside_0_to_1_is_refused() {
    for share in [-0.1, 1.1] {
        let error = cell(NGINX, json!({ "clients": { "newConnectionShare": share } })).unwrap_err();
        assert!(error.to_string().contains("clients.newConnectionShare"), "{error}");
    }
}

#[test]
fn overridden_request_content_is_absent_from_names_messages_and_errors() {
    let base = cell(NGINX, json!({})).unwrap();
    let apply = |settings: &[&str]| {
        let settings = settings.iter().map(|setting| setting.parse().unwrap());
        base.with_overrides(&Vec::from_iter(settings))
    };
    let settings = [
        "clients.headers.Authorization=Bearer s3cret1",
        "clients.path='/a?key=s3cret2&n=1'",
        "clients.body=s3cret3,s3cret4",
    ];
    let cell = apply(&settings).unwrap().remove(0);
    let error = apply(&[settings[0], settings[1], settings[2], "runs=0"]).unwrap_err();
    let log = cell.redact("s3cret1 s3cret2 s3cret3");
    let text = format!("{} {log} {error}", json!(cell.redacted()));
    assert!(!text.contains("s3cret"), "{text}");
}

#[test]
fn fields_of_the_body_are_hidden_in_messages() {
    for body in [r#"{"user":{"password":"hunter22"}}"#, "user=bob&password=hunter22"] {
        let cell = cell(NGINX, json!({ "clients": { "method": "POST", "body": body } })).unwrap();
        let message = cell.redact(&format!("password=hunter22 body={body:?}"));
        assert!(message.contains("password=") && !message.contains("hunter22"), "{message}");
    }
}
