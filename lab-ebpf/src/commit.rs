//! The instant at which a node's new rules take effect.
//!
//! nf_tables switches rules by flipping one byte, the cursor, and has no tracepoint there. But the
//! committing task allocates the new rules just before the flip and the agent's first notice just
//! after, so a look at the cursor on each `kmalloc` sees both sides. Any two looks bound the flip
//! truly; where they are taken decides only how tightly.

use aya_ebpf::{
    macros::{map, raw_tracepoint, socket_filter},
    maps::PerCpuArray,
    programs::{RawTracePointContext, SkBuffContext},
};
use lab_common::{Field, Kind, Probe, RawEvent};

use crate::{
    kernel::{Object, Typed, config, loaded, now},
    report::emit,
    scope,
};

/// `NFNL_SUBSYS_NFTABLES` and `NFT_MSG_NEWGEN`.
const NEW_GENERATION: u16 = 10 << 8 | 15;
const MESSAGE_TYPE_OFFSET: usize = 4;
/// Past the netlink header, the netfilter header and the first attribute's header.
const GENERATION_OFFSET: usize = 16 + 4 + 4;

/// What one CPU has seen of the cursor.
#[repr(C)]
struct Sightings {
    /// The node's `net`, once a task of the node has run here. The agent keeps it alive.
    net: u64,
    cursor: u64,
    /// Just before the latest look.
    last_look: u64,
    /// Just before the last look at the previous value, and just after the first at this one.
    flip: [u64; 2],
}

#[map]
static SIGHTINGS: PerCpuArray<Sightings> = PerCpuArray::with_max_entries(1, 0);

/// This runs on each allocation of the machine, so it is done with other nodes' tasks at once.
#[raw_tracepoint]
fn cursor(_: RawTracePointContext) -> i32 {
    let net = Typed::current_net();
    if scope::is_node(net.read(Field::NetCookie))
        && let Some(seen) = sightings()
    {
        seen.net = net.0.0;
        seen.look(|| Some(net.read(Field::NetRuleCursor)));
    }
    0
}

/// Filters the agent's netlink socket. It runs in the committing task, which still holds the
/// commit lock, so the cursor has flipped exactly once since the previous announcement.
#[socket_filter]
fn commit(ctx: SkBuffContext) -> i64 {
    if ctx.load(MESSAGE_TYPE_OFFSET) == Ok(NEW_GENERATION)
        && let Ok(generation) = ctx.load::<u32>(GENERATION_OFFSET)
    {
        // This look must be taken whatever the task's namespace, or older bounds would stand.
        let look = |seen: &mut Sightings| {
            let net = Object(seen.net);
            seen.look(|| net.read(Field::NetRuleCursor))
        };
        let flip = sightings().and_then(look).unwrap_or_default();
        let mut event = RawEvent::new(Kind::Committed, now(), config(|config| &config.node_netns));
        event.detail = u32::from_be(generation);
        event.values = flip;
        emit(Probe::Commit, &event);
    }
    ctx.len().into()
}

#[inline(always)]
fn sightings() -> Option<&'static mut Sightings> {
    // SAFETY: the pointer is from a map lookup, and the value is this CPU's.
    Some(unsafe { &mut *SIGHTINGS.get_ptr_mut(0)? })
}

impl Sightings {
    /// Looks at the cursor, and gives the bounds of the last flip that this CPU noticed.
    #[inline(always)]
    fn look(&mut self, read: impl FnOnce() -> Option<u8>) -> Option<[u64; 2]> {
        // In this order, an interrupt's look in between can only widen the bounds.
        let (last_look, known) = (loaded(&self.last_look), loaded(&self.cursor));
        let before = now();
        let cursor = u64::from(read()?);
        if cursor != known {
            self.flip = [last_look, now()];
            self.cursor = cursor;
        }
        self.last_look = before;
        Some(self.flip)
    }
}
