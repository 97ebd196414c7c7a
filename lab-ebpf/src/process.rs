//! Signals to a pod's processes, and their exits.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use lab_common::{Field, Kind, Probe, RawEvent};

use crate::{
    kernel::{Object, now},
    report::emit,
    scope,
};

/// HUP, INT, QUIT, KILL, TERM, CONT and STOP. Runtimes send themselves others by the thousand.
const LIFE_CYCLE_SIGNALS: u64 = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 9 | 1 << 15 | 1 << 18 | 1 << 19;

// Generation, not delivery: an unhandled SIGTERM is delivered as SIGKILL.
#[raw_tracepoint]
fn signal(ctx: RawTracePointContext) -> i32 {
    let number: u32 = ctx.arg(0);
    if number < 64 && LIFE_CYCLE_SIGNALS >> number & 1 == 1 {
        report(Probe::Signal, Kind::Signalled, Object(ctx.arg(2)), number);
    }
    0
}

#[raw_tracepoint]
fn process_exit(ctx: RawTracePointContext) -> i32 {
    on_thread_exit(Object(ctx.arg(0)));
    0
}

#[inline(always)]
fn on_thread_exit(task: Object) -> Option<()> {
    let live: u32 = task.follow(Field::TaskSignals)?.read(Field::SignalsLiveThreads)?;
    if live != 0 {
        return None;
    }
    report(Probe::Exit, Kind::Exited, task, task.read(Field::TaskExitCode)?)
}

#[inline(always)]
fn report(probe: Probe, kind: Kind, task: Object, value: u32) -> Option<()> {
    let netns = task.task_net()?.read(Field::NetCookie)?;
    scope::watched(netns)?;
    let mut event = RawEvent::new(kind, now(), netns);
    event.detail = scope::process_id(task)?;
    event.values[0] = value.into();
    emit(probe, &event);
    Some(())
}
