//! Finding out whether a kernel can run the lab, by trying a probe and a gated rule.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process,
    sync::mpsc,
    thread,
    time::Duration,
};

use lab_model::{
    Instant, Pid, Span,
    event::{Body, PodEvent},
    fault::{FaultKind, Gate, LinkFault},
    protocol::{Command, Target},
};
use nix::sched::{CloneFlags, unshare};

use crate::{
    Agent, Options, Scope,
    error::{Doing, Error, Result},
    namespace::{Namespace, on_own_thread},
};

/// Only the caller's address is the fault's peer, so the SYN is hit once, as it comes in.
const SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// Resets one connection in a network namespace of its own, and checks that all hooks saw it.
pub fn trial() -> Result<()> {
    on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWNET).doing("make a network namespace")?;
        let mut agent = Agent::start(Options::new("trial".into(), Scope::Router))?;
        agent.execute(Command::FollowService(SERVER.into()))?;
        let (tell_thread, thread_id) = mpsc::channel();
        let (_keep, until_done) = mpsc::channel::<()>();
        thread::spawn(move || {
            let _ =
                tell_thread.send(unshare(CloneFlags::CLONE_NEWNET).map(|()| nix::unistd::gettid()));
            let _ = until_done.recv();
        });
        let pod = thread_id.recv().expect("the thread sends").doing("make a network namespace")?;
        reset_one_connection(&mut agent, Pid(pod.as_raw() as u32))
    })
}

fn reset_one_connection(agent: &mut Agent, pod: Pid) -> Result<()> {
    let netns = agent.attach("trial".into(), &Target::Process(pod))?;
    let fault = LinkFault::new(FaultKind::Rst, [IpAddr::from(Ipv4Addr::LOCALHOST)]);
    agent.execute(Command::Arm(vec![netns], fault))?;
    let start = Instant::now();
    agent.execute(Command::SetGate(Gate { start, end: start + Span::seconds(10) }))?;
    let connected = Namespace::of(pod)?.enter(|| {
        process::Command::new("ip").args(["link", "set", "lo", "up"]).status().doing("run ip")?;
        let listener = TcpListener::bind((SERVER, 0)).doing("listen on loopback")?;
        let address: SocketAddr = listener.local_addr().doing("listen on loopback")?;
        Ok(TcpStream::connect_timeout(&address, Duration::from_millis(900)).is_ok())
    })?;
    agent.execute(Command::Heal)?;

    let tally = agent.drain()?.into_iter().find_map(|event| match event.body {
        Body::Pod { what: PodEvent::Tallied(tally), .. } => Some(tally),
        _ => None,
    });
    let counts = tally.map(|it| {
        [
            it.tables.inbound.packets,
            it.gate.inbound.packets,
            it.witness.arrived,
            it.witness.resets_local,
        ]
    });
    match counts {
        _ if connected => Err(Error::Trial("a connection got through it".into())),
        Some([1, 1, 1, 1]) => Ok(()),
        _ => Err(Error::Trial(format!("its one packet was counted as {counts:?}"))),
    }
}
