//! A target namespace that is deleted during a fault or a watch.

use std::{net::TcpListener, process::Command, thread};

use lab_model::{Instant, fault::Gate};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};
use serde_json::json;

use super::{
    Running,
    network::{CLIENT, Host, Network, SERVER, at, connect},
    wait_until,
};

/// Runs `test` with an empty `/run`, so that its `ip netns` names are private.
fn run_in_mount_namespace(test: impl FnOnce() + Send) {
    const NONE: Option<&str> = None;
    thread::scope(|scope| {
        scope.spawn(|| {
            unshare(CloneFlags::CLONE_NEWNS).unwrap();
            mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).unwrap();
            mount(Some("tmpfs"), "/run", Some("tmpfs"), MsFlags::empty(), NONE).unwrap();
            test();
        });
    });
}

/// The router's end of a veth pair goes when the server's namespace is destroyed.
fn wait_for_server_destruction(router: &Host) {
    wait_until("the namespace's destruction", || !router.shell("ip link").contains("to2"));
}

#[test]
#[ignore = "needs root"]
fn inject_releases_a_deleted_namespace_and_exits_with_code_3() {
    for is_named in [true, false] {
        run_in_mount_namespace(|| {
            let (Network { client, router, server }, other) = (Network::new(), Host::new());
            let mut target = format!("--pid {}", server.thread.0);
            if is_named {
                router.shell(&format!("ip netns attach shop {}", server.thread.0));
                target = "--netns shop".into();
            }
            let line =
                format!("inject rst --peer {CLIENT} --for 5min {target} --pid {}", other.thread.0);
            let running = Running::until(&router, &line, "the gate is open");
            client.enter(|| connect(at(SERVER)).unwrap_err());
            drop(server);
            if is_named {
                router.shell("ip netns delete shop; ip netns add shop");
            }
            wait_for_server_destruction(&router);
            // The fault goes on in the other target, and ends with the last.
            drop(other);
            let ended = running.end();
            ended.assert_says(3, &["its network namespace was deleted"]);

            let report = ended.last();
            let targets = report["targets"].as_array().unwrap();
            let server = targets.iter().find(|target| target["hit"] == 1).unwrap();
            assert!(server["ended_ns"].is_array() && report["ledger"]["tables"] == 1, "{report:#}");
            let is_reported = |target: &serde_json::Value| {
                target["deleted_ns"].is_u64() && target["healed"] == true
            };
            assert!(targets.len() == 2 && targets.iter().all(is_reported), "{report:#}");
            let gate: Gate = serde_json::from_value(report["gate"].clone()).unwrap();
            assert!(gate.end < Instant::now(), "{report:#}");
        });
    }
}

#[test]
#[ignore = "needs root"]
fn namespace_outlives_its_process_while_a_mount_holds_it() {
    run_in_mount_namespace(|| {
        let Network { client, router, server } = Network::new();
        let mut process = server.enter(|| Command::new("sleep").arg("300").spawn().unwrap());
        let listener = server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        router.shell(&format!("ip netns attach shop {}", process.id()));
        let mut running =
            Running::until(&router, &format!("watch --pid {}", process.id()), "watching");
        drop(server);
        process.kill().unwrap();
        process.wait().unwrap();
        // Each tick polls for deletions, so the second comes after a poll without the process.
        for _ in 0..2 {
            client.enter(|| connect(at(SERVER)).unwrap());
            assert!(running.read_summary()["changes"].is_null());
        }
        drop(listener);
        router.shell("ip netns delete shop");
        wait_for_server_destruction(&router);
        assert_eq!(running.interrupt().last()["changes"][0]["change"], "gone");
    });
}

#[test]
#[ignore = "needs root"]
fn watch_reports_a_deleted_namespace_and_follows_its_name() {
    run_in_mount_namespace(|| {
        let Network { client: _client, router, server } = Network::new();
        router.shell(&format!("ip netns attach shop {}", server.thread.0));
        let mut running = Running::until(&router, "watch --netns shop", "watching");
        let fail_connect = |host: &Host| {
            host.shell("ip link set lo up");
            host.enter(|| connect(at("127.0.0.1")).unwrap_err());
        };
        fail_connect(&server);
        drop(server);
        router.shell("ip netns delete shop");
        let gone = json!([{ "target": "shop", "change": "gone", "target_count": 0 }]);
        assert_eq!(running.read_changes(), gone);
        wait_for_server_destruction(&router);

        let successor = Host::new();
        router.shell(&format!("ip netns attach shop {}", successor.thread.0));
        let added = json!([{ "target": "shop", "change": "added", "target_count": 1 }]);
        assert_eq!(running.read_changes(), added);
        fail_connect(&successor);
        let ended = running.interrupt();
        ended.assert_says(0, &[]);
        let rows = ended.last()["rows"].as_array().unwrap();
        let row = rows.iter().find(|row| row["peer"] == "127.0.0.1").unwrap();
        assert_eq!(row["counts"]["connect_failed"], 2);
    });
}
