//! A port's events follow its first and last listener, on real sockets.

use std::mem;

use lab_model::{
    NetnsId,
    event::{Body, PodEvent},
    protocol::{Command, Target},
};
use socket2::{Domain, Socket, Type};

use crate::{
    commits::SERVICE,
    network::{Host, PORT, SERVER, at, connect, ip},
    rig::Rig,
};

const OPENED: [PodEvent; 1] = [PodEvent::Listening(PORT)];
const CLOSED: [PodEvent; 1] = [PodEvent::ListenerClosed(PORT)];

fn open_listener(host: &Host, address: &str, is_ipv6_only: bool) -> Socket {
    let address = at(address);
    let socket = host.enter(|| Socket::new(Domain::for_address(address), Type::STREAM, None));
    let socket = socket.unwrap();
    socket.set_reuse_port(true).unwrap();
    if address.is_ipv6() {
        socket.set_only_v6(is_ipv6_only).unwrap();
    }
    socket.bind(&address.into()).and_then(|()| socket.listen(8)).unwrap();
    socket
}

/// The listener events of `expected_netns` since the last call.
fn take_events(rig: &mut Rig<'_>, expected_netns: NetnsId) -> Vec<PodEvent> {
    rig.execute(Command::Flush);
    let events = mem::take(&mut rig.events).into_iter().filter_map(|event| match event.body {
        Body::Pod {
            netns,
            what: what @ (PodEvent::Listening(_) | PodEvent::ListenerClosed(_)),
        } => (netns == expected_netns).then_some(what),
        _ => None,
    });
    events.collect()
}

#[test]
#[ignore = "needs root"]
fn port_closes_with_its_last_reuseport_listener() {
    Rig::with(|mut rig| {
        let (host, netns) = (&rig.network.server, rig.server);
        let [first, second] = [(); 2].map(|()| open_listener(host, "0.0.0.0", false));
        assert_eq!(take_events(&mut rig, netns), OPENED);
        drop(first);
        let restarted = open_listener(host, "0.0.0.0", false);
        drop(second);
        assert_eq!(take_events(&mut rig, netns), []);
        drop(restarted);
        let _reopened = open_listener(host, "0.0.0.0", false);
        assert_eq!(take_events(&mut rig, netns), [CLOSED, OPENED].concat());
    });
}

#[test]
#[ignore = "needs root"]
fn port_closes_when_connects_are_refused_for_listeners_opened_before_or_after_attach() {
    let remaining_listeners = [
        ("0.0.0.0", false, true),
        (SERVER, false, true),
        ("::", false, true),
        ("::ffff:10.0.2.2", false, true),
        ("::", true, false),
        ("127.0.0.1", false, false),
    ];
    Rig::with(|mut rig| {
        rig.execute(Command::FollowService(ip(SERVICE)));
        for (address, is_ipv6_only, can_serve) in remaining_listeners {
            for is_attached_first in [true, false] {
                let case = format!("{address}, {is_ipv6_only}, {is_attached_first}");
                let host = Host::new();
                host.shell(&format!("ip link set lo up; ip addr add {SERVER}/32 dev lo"));
                let mut attach =
                    || rig.agent.attach("pod".into(), &Target::Process(host.thread)).unwrap();
                let netns = is_attached_first.then(&mut attach);
                let remaining = open_listener(&host, address, is_ipv6_only);
                let closing = open_listener(&host, "0.0.0.0", false);
                let netns = netns.unwrap_or_else(attach);
                let expected = &OPENED[..is_attached_first.into()];
                assert_eq!(take_events(&mut rig, netns), expected, "{case}");

                drop(closing);
                assert_eq!(host.enter(|| connect(at(SERVER))).is_ok(), can_serve, "{case}");
                let expected = &CLOSED[..(!can_serve).into()];
                assert_eq!(take_events(&mut rig, netns), expected, "{case}");
                drop(remaining);
                assert_eq!(take_events(&mut rig, netns), &CLOSED[..can_serve.into()], "{case}");
            }
        }
    });
}

#[test]
#[ignore = "needs root"]
fn lost_close_event_does_not_keep_a_port_open() {
    Rig::with_ring(4096, |mut rig| {
        let (host, netns) = (&rig.network.server, rig.server);
        let [kept, lost] = [(); 2].map(|()| open_listener(host, "0.0.0.0", false));
        (0..40).for_each(|_| drop(open_listener(host, "0.0.0.0", false)));
        drop(lost);
        assert_eq!(take_events(&mut rig, netns), OPENED);
        drop(kept);
        assert_eq!(take_events(&mut rig, netns), CLOSED);
    });
}
