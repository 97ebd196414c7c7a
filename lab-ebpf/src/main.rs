//! The eBPF programs, one file a concern.
//!
//! They use raw tracepoints and socket filters only, all of which Linux 6.1 has.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "the BPF target has no other atomic add")]

mod bystander;
mod commit;
mod device;
mod discard;
mod gate;
mod kernel;
mod packet;
mod process;
mod report;
mod retransmit;
mod route;
mod scope;
mod socket;
mod tap;
mod witness;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}

// The kernel lets only programs that declare this read its memory.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
