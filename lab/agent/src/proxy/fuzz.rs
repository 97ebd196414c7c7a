//! Damaged lines of the proxies' logs.

use lab_model::{MeshMode, event::ProxyEvent, protocol::Proxy};
use lab_mutation::seeded;
use proptest::proptest;
use serde_json::Value;

use super::log;

const ENVOY: &str = r#"{"attempts":1,"backend":"10.244.1.2:8080","caller":"10.244.2.3:41234",
    "cluster":"outbound|80||web","details":"via_upstream","flags":"-","local":"10.96.0.9:80",
    "millis":2,"start":"2026-01-04T12:00:00.123456789Z","status":200}"#;
const ZTUNNEL: &str = r#"{"time":"2026-01-04T12:00:00.123456Z","message":"connection opened",
    "src.addr":"10.244.2.3:41234","dst.addr":"10.244.1.2:15008","dst.service":"web",
    "dst.hbone_addr":"10.244.1.2:8080","direction":"outbound"}"#;

pub(super) fn proxy(mode: MeshMode) -> Proxy {
    let service = "10.96.0.9:80".parse().unwrap();
    Proxy { mode, pod: "client".into(), container: String::new(), service, host: "web".into() }
}

#[test]
fn a_damaged_line_gives_a_stamp_in_order_or_nothing() {
    for (mode, whole) in [(MeshMode::Sidecar, ENVOY), (MeshMode::Ambient, ZTUNNEL)] {
        let proxy = proxy(mode);
        assert!(!matches!(log::read(whole, &proxy), None | Some((_, ProxyEvent::Said(_)))));
        let long = format!("{whole}{}", "é".repeat(300));
        let lines = lab_mutation::text(&[whole, &long]);
        proptest!(seeded(2500), |(line in lines, change in lab_mutation::change())| {
            let mut tree: Value = whole.parse().unwrap();
            change.apply(&mut tree);
            for (stamp, _) in [line, tree.to_string()].iter().flat_map(|it| log::read(it, &proxy)) {
                assert!(stamp.earliest <= stamp.latest);
            }
        });
    }
}
