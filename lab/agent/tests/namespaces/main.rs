//! The probes and the injector against real packets, in network namespaces that have no uplink.

mod busy_node;
mod coexistence;
mod commits;
mod conntrack;
mod ledger;
mod links;
mod listeners;
mod network;
mod probes;
mod red_halves;
mod repeater;
mod resets;
mod restraints;
mod rig;
mod shapes;
