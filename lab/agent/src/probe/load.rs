//! Putting the programs into the kernel.

use std::{
    fs,
    os::unix::{fs::MetadataExt, net::UnixDatagram},
};

use aya::{
    Ebpf, EbpfLoader,
    maps::{Map, MapError},
    programs::{Program, ProgramError, RawTracePoint, SocketFilter},
};
use aya_log::EbpfLogger;
use lab_common::{Config, Probe};
use lab_model::NetnsId;
use nix::{getsockopt_impl, libc, sockopt_impl, sys::socket::getsockopt};

use super::{Plain, Probes, Scope, fault, layout::Layout, tap};
use crate::error::{Doing, Error, Result};

/// Built from `lab-ebpf` by `cargo xtask ebpf`.
const OBJECT: &[u8] = aya::include_bytes_aligned!("../../probes.bpf.o");

/// The program that looks at the rule cursor, and where it does. Looking on `kfree` too would
/// triple what the probes add to a commit.
const CURSOR: (&str, &str) = ("cursor", "kmalloc");

sockopt_impl!(NetnsCookie, GetOnly, libc::SOL_SOCKET, libc::SO_NETNS_COOKIE, u64);

/// The calling thread's network namespace.
pub(crate) fn current_netns() -> Result<NetnsId> {
    let socket = UnixDatagram::unbound().doing("make a socket")?;
    getsockopt(&socket, NetnsCookie).map(NetnsId).doing("read a network namespace's cookie")
}

impl Scope {
    pub(crate) fn is_detailed(self) -> bool {
        matches!(self, Self::Attached | Self::DetailedNode)
    }

    fn needs_probe(self, probe: Probe) -> bool {
        match probe {
            Probe::Discard | Probe::RetransmitSynAck | Probe::RouteLookup => self.is_detailed(),
            // Each attached namespace has a tap.
            Probe::Arrival | Probe::Departure => self != Self::Attached,
            _ => true,
        }
    }
}

impl Probes {
    pub(crate) fn load(scope: Scope, ring_bytes: u32) -> Result<Self> {
        let layout = Layout::of_this_kernel()?;
        let own_netns = current_netns()?;
        let pid_namespace = fs::metadata("/proc/self/ns/pid").doing("find the pid namespace")?;
        let config = Config {
            node_netns: if scope == Scope::Attached { 0 } else { own_netns.0 },
            pid_namespace: pid_namespace.ino() as u32,
            has_retransmit_error: layout.has_retransmit_error.into(),
            unspecified_drop: layout.drop_reasons.number("not_specified")?,
            detailed: scope.is_detailed().into(),
            pid_number_size: layout.pid_number_size,
            adopt: matches!(scope, Scope::Node | Scope::DetailedNode).into(),
        };
        let mut ebpf = EbpfLoader::new()
            .override_global("OFFSETS", &layout.offsets, true)
            .override_global("CONFIG", &Plain(config), true)
            .map_max_entries("EVENTS", ring_bytes)
            .load(OBJECT)
            .map_err(|error| Error::Object(Box::new(error)))?;
        let mut log = EbpfLogger::init(&mut ebpf).expect("the object has aya-log's ring");

        let mut filters = vec![tap::PROGRAM, fault::WITNESS_INPUT, fault::WITNESS_OUTPUT];
        for (probe, name, tracepoint) in Probe::ALL {
            match tracepoint {
                Some(tracepoint) if scope.needs_probe(probe) => trace(&mut ebpf, name, tracepoint)?,
                Some(_) => {}
                None => filters.push(name),
            }
        }
        for name in filters {
            program::<SocketFilter>(&mut ebpf, name)?.load().map_err(refused(name))?;
        }
        if matches!(scope, Scope::Router | Scope::Node) {
            trace(&mut ebpf, CURSOR.0, CURSOR.1)?;
        }
        Ok(Self {
            scope,
            own_netns,
            drop_reasons: layout.drop_reasons,
            flush_log: Box::new(move || log.flush()),
            ring: map(&mut ebpf, "EVENTS")?,
            counters: map(&mut ebpf, "COUNTERS")?,
            watched: map(&mut ebpf, "WATCHED")?,
            peers: map(&mut ebpf, "PEERS")?,
            tallies: map(&mut ebpf, "TALLIES")?,
            bystanders: map(&mut ebpf, "BYSTANDERS")?,
            taps: tap::Taps::default(),
            ebpf,
        })
    }
}

fn trace(ebpf: &mut Ebpf, name: &'static str, tracepoint: &str) -> Result<()> {
    let program: &mut RawTracePoint = program(ebpf, name)?;
    program.load().map_err(refused(name))?;
    program.attach(tracepoint).map(drop).map_err(refused(name))
}

pub(super) fn program<'a, T>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
{
    ebpf.program_mut(name).expect("the object has every probe").try_into().map_err(refused(name))
}

pub(super) fn refused(name: &'static str) -> impl FnOnce(ProgramError) -> Error {
    move |source| Error::Program { name, source: Box::new(source) }
}

fn map<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf.take_map(name).expect("the object has every map").try_into()?)
}
