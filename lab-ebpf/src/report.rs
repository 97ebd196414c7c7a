//! The way out of the kernel: exact counters, and a ring that may overflow.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{
    bindings::BPF_RB_NO_WAKEUP,
    macros::map,
    maps::{PerCpuArray, RingBuf},
};
use lab_common::{Probe, ProbeCounters, RawEvent};

/// The loader sets the size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
static COUNTERS: PerCpuArray<ProbeCounters> =
    PerCpuArray::with_max_entries(Probe::ALL.len() as u32, 0);

/// Adds to entry `index` of a map's value. Even a per-CPU one needs this to be atomic, as a
/// socket filter can be interrupted by itself.
#[inline(always)]
pub fn add<const N: usize>(counters: *mut [u64; N], index: usize, amount: u64) {
    // SAFETY: the pointer is from a map lookup, and the verifier checks the index.
    unsafe {
        atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(
            counters.cast::<u64>().add(index),
            amount,
        );
    }
}

#[inline(always)]
pub fn emit(probe: Probe, event: &RawEvent) {
    let Some(counters) = COUNTERS.get_ptr_mut(probe as u32) else { return };
    add(counters, 0, 1);
    // A wake-up costs ten times as much as the event. The agent drains on a timer instead.
    if EVENTS.output::<RawEvent>(event, BPF_RB_NO_WAKEUP.into()).is_err() {
        add(counters, 1, 1);
    }
}
