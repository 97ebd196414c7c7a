//! SYNs both ways between this kernel and another, and one gate on both.

use std::{collections::HashMap, fs, net::SocketAddr, time::Duration};

use lab_model::{
    ClockId, Instant, Order, Span, Stamp,
    event::{Body, Event, NodeEvent, PodEvent},
    fault::{FaultKind, Gate, LinkFault},
    protocol::Command,
};
use tokio::{process, task::block_in_place, time::sleep};

use crate::{
    LAB, Process, Runner, machine,
    network::{Host, PORT, at, connect, ip},
};

const NEAR: &str = "10.0.3.1";
const FAR: &str = "10.0.3.2";
const FAR_SYNS: usize = 200;

/// The far end is an agent, and sends its SYNs once the near end has begun.
fn far_script() -> String {
    format!(
        "ip addr add {FAR}/24 dev eth0; ip link set eth0 up
         (for _ in {{1..3000}}; do ip neigh | grep -q {NEAR} && break; sleep 0.2; done
          for _ in {{1..{FAR_SYNS}}}; do true <>/dev/tcp/{NEAR}/{PORT}; sleep 0.01; done
         ) </dev/null &>/dev/null &
         exec {LAB} agent far --attached"
    )
}

/// One SYN. Its arrival is stamped as the fault's rule or else TCP answers it.
#[derive(Clone, Copy, Debug)]
struct Syn {
    left: Stamp,
    arrived: Stamp,
    was_hit: bool,
    refused: Stamp,
}

/// Those from one address of which all three events have come. Also gives how many were sent.
fn syns(events: &[Event], from: &str) -> (Vec<Syn>, usize) {
    let mut by_sender = HashMap::<SocketAddr, [Vec<(Stamp, bool)>; 3]>::new();
    for Event { stamp, body } in events {
        let Body::Pod { what, .. } = body else { continue };
        let (sender, step) = match what {
            PodEvent::SynSent(flow) => (flow.local, 0),
            PodEvent::Hit { segment, .. } | PodEvent::ResetSent(segment) => {
                (segment.flow.remote, 1)
            }
            PodEvent::ResetReceived(segment) => (segment.flow.local, 2),
            _ => continue,
        };
        let is_hit = matches!(what, PodEvent::Hit { .. });
        if sender.ip() == ip(from) {
            by_sender.entry(sender).or_default()[step].push((*stamp, is_hit));
        }
    }
    let whole = by_sender.values().flat_map(|[left, arrived, refused]| {
        left.iter().zip(arrived).zip(refused).map(|((left, arrived), refused)| Syn {
            left: left.0,
            arrived: arrived.0,
            was_hit: arrived.1,
            refused: refused.0,
        })
    });
    (whole.collect(), by_sender.values().map(|[left, ..]| left.len()).sum())
}

fn arrive_before_leaving(events: &[Event]) -> usize {
    let all = [NEAR, FAR].into_iter().flat_map(|from| syns(events, from).0);
    all.filter(|syn| syn.arrived.order(&syn.left) == Order::Before).count()
}

/// Checks the stamps and the gate. Gives the events as they were read, and as they are recorded.
async fn exchange(near: &Host, far: Process) -> (Vec<Event>, Vec<Event>) {
    let agent =
        Process::start(near, process::Command::new(LAB).args(["agent", "near", "--attached"]));
    let mut runner = Runner::greet(vec![("near", agent), ("far", far)]).await;
    for name in ["near", "far"] {
        let attach = Command::AttachNamespace { name: name.into(), file: None };
        runner.agents.tell(&name.into(), &attach).await.unwrap();
    }
    let named = |event: &Event| match &event.body {
        Body::Pod { netns, what: PodEvent::Named { pod, .. } } if pod.as_str() == "far" => {
            Some(*netns)
        }
        _ => None,
    };
    let far = runner.wait_for(|events| events.iter().find_map(named)).await;
    // The far end's SYNs come first, since the fault would take their resets too.
    let knock = || near.enter(|| connect(at(FAR)).unwrap_err());
    block_in_place(knock);
    runner.wait_for(|events| (syns(events, FAR).0.len() >= FAR_SYNS).then_some(())).await;
    let fault = LinkFault::new(FaultKind::Rst, [ip(NEAR)]);
    runner.agents.tell(&"far".into(), &Command::Arm(vec![far], fault)).await.unwrap();

    let start = Instant::now() + Span::seconds(2) + runner.agents.delay();
    let asked = Gate { start, end: start + Span::seconds(1) };
    runner.agents.tell_all(&Command::SetGate(asked)).await.unwrap();
    while Instant::now() < asked.end + Span::seconds(1) {
        block_in_place(knock);
        sleep(Duration::from_millis(2)).await;
    }
    runner.agents.tell_all(&Command::Flush).await.unwrap();
    let (read, recorded) = runner.end().await;

    let [(from_near, sent), (from_far, _)] = [NEAR, FAR].map(|from| syns(&recorded, from));
    assert_eq!(from_near.len(), sent);
    assert_eq!(arrive_before_leaving(&recorded), 0);
    let is_near = |it: &Stamp| (it.clock, it.error()) == (ClockId::RUNNER, Span(0));
    assert!(from_near.iter().all(|it| is_near(&it.left) && !is_near(&it.arrived)));
    check_gate(&recorded, asked, &from_near);

    let estimate = recorded.iter().find_map(|event| match event.body {
        Body::Node { what: NodeEvent::Clock(estimate), .. } => Some(estimate),
        _ => None,
    });
    println!("{sent} and {} SYNs; {:?}", from_far.len(), estimate.unwrap());
    assert_eq!(estimate.unwrap().jump, None);
    (read, recorded)
}

/// By the near clock alone, a SYN was under way from its leaving until its refusal.
fn check_gate(recorded: &[Event], asked: Gate, syns: &[Syn]) {
    let kept = recorded.iter().find_map(|event| match event.body {
        Body::Pod { what: PodEvent::GateSet(gate), .. } => Some((gate, event.stamp.error())),
        _ => None,
    });
    let (outer, error) = kept.unwrap();
    assert_eq!(asked.stamp().order(&outer.stamp()), Order::Unknown);
    let inner = outer.start + error * 2..outer.end - error * 2;
    for syn in syns {
        let under_way = syn.left.until(syn.refused);
        let is_inside = inner.contains(&under_way.earliest) && inner.contains(&under_way.latest);
        let is_outside = under_way.order(&outer.stamp()) != Order::Unknown;
        assert!(if syn.was_hit { !is_outside } else { !is_inside }, "{syn:?} {outer:?}");
    }
    assert!(syns.iter().any(|it| it.was_hit) && syns.iter().any(|it| !it.was_hit));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn every_syn_arrives_after_it_left_a_machine_or_the_host() {
    let Some(mut machine) = machine() else { return };
    let near = Host::new();
    near.shell(&format!(
        "ip tuntap add tap0 mode tap; ip addr add {NEAR}/24 dev tap0; ip link set tap0 up"
    ));
    let far =
        Process::start(&near, machine.args(["--real-time", "/bin/bash", "-c", &far_script()]));
    let (mut uncorrected, _) = exchange(&near, far).await;

    uncorrected.iter_mut().for_each(|event| event.stamp.clock = ClockId::RUNNER);
    assert_ne!(arrive_before_leaving(&uncorrected), 0);
}

/// This agent gives another boot id, so its true offset is known: there is none.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_stamps_of_an_agent_that_poses_as_another_kernel_hold_their_true_times() {
    let (near, far, boot_id) = (Host::new(), Host::new(), tempfile::NamedTempFile::new().unwrap());
    near.shell(&format!(
        "ip link add link0 type veth peer name eth0 netns {}
         ip addr add {NEAR}/24 dev link0; ip link set link0 up",
        far.thread.0
    ));
    fs::write(&boot_id, "another").unwrap();
    let script = format!("mount --bind $0 /proc/sys/kernel/random/boot_id\n{}", far_script());
    let mut posing = process::Command::new("unshare");
    posing.args(["--mount", "bash", "-c", &script]).arg(boot_id.path());
    let (read, recorded) = exchange(&near, Process::start(&far, &mut posing)).await;

    for (truth, Event { stamp, .. }) in read.iter().map(|it| it.stamp).zip(recorded) {
        assert!(stamp.earliest <= truth.earliest && truth.latest <= stamp.latest, "{stamp:?}");
    }
}
