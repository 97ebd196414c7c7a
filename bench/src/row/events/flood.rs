//! A sender of TCP resets, to which nothing answers.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::time::ClockId;
use socket2::{Domain, Protocol, Socket, Type};

use crate::network::Host;

/// The router of the client's namespace.
const ROUTER: [u8; 4] = [10, 0, 1, 1];
/// It sleeps only between bursts of this many.
const BURST: u32 = 50;

pub(super) struct Sending {
    pub(super) wall: Duration,
    pub(super) cpu: Duration,
}

/// Sends `count`, one in each `gap`. Ports and numbers are random, or a record would shrink to nothing.
pub(super) fn flood(client: &Host, (count, gap): (u32, Duration)) -> Result<Sending> {
    client.enter(|| {
        let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?;
        socket.connect(&SocketAddr::from((ROUTER, 0)).into())?;
        let (mut random, began) = (fastrand::Rng::with_seed(1), Instant::now());
        let mut reset = *b"..\x1f\x90....\0\0\0\0\x50\x04\0\0\0\0\0\0";
        for sent in 0..count {
            if sent % BURST == 0 && !gap.is_zero() {
                thread::sleep((gap * sent).saturating_sub(began.elapsed()));
            }
            reset[..2].copy_from_slice(&random.u16(32768..61000).to_be_bytes());
            random.fill(&mut reset[4..8]);
            socket.send(&reset)?;
        }
        Ok(Sending { wall: began.elapsed(), cpu: ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into() })
    })
}
