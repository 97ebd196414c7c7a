//! Types that cross the kernel boundary. Both sides compile this crate, so they cannot disagree.

#![no_std]

mod event;
mod layout;
mod state;

pub use event::{Address, Endpoint, Kind, RawEvent};
pub use layout::Field;
pub use state::{BystanderKey, Config, Counter, PeerKey, Probe, ProbeCounters, Tally, Watch};
