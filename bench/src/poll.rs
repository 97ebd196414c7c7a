//! The reference lab's way to see a change: asking every 50 ms.

use std::{
    io::Read,
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use lab_model::{Instant, Source, Span, Stamp};
use wait4::Wait4;

use crate::process::program;

pub(crate) const INTERVAL: Span = Span::millis(50);

/// Asks until `done`. A change lies between the start of the last question that lacked it, and the
/// end of the first that had it.
pub(crate) fn changes<T: PartialEq>(
    done: &AtomicBool,
    mut ask: impl FnMut() -> Result<T>,
    mut changed: impl FnMut(Stamp),
) -> Result<()> {
    let (mut asked, mut known) = (Instant::now(), ask()?);
    while !done.load(Ordering::Relaxed) {
        thread::sleep((asked + INTERVAL - Instant::now()).to_wait());
        let (now, answer) = (Instant::now(), ask()?);
        if answer != known {
            changed(Stamp::since(asked, Source::Runner));
        }
        (asked, known) = (now, answer);
    }
    Ok(())
}

/// The NAT rules of the calling thread's namespace, and the CPU that listing them took.
pub(crate) fn nat_rules() -> Result<(String, Duration)> {
    let mut save = program("iptables-nft-save -t nat").stdout(Stdio::piped()).spawn()?;
    let mut rules = String::new();
    save.stdout.take().expect("it is piped").read_to_string(&mut rules)?;
    let used = save.wait4()?;
    ensure!(used.status.success(), "iptables-save failed");
    Ok((rules, used.rusage.utime + used.rusage.stime))
}

/// Runs `background` on a thread of its own until `work` is over.
pub(crate) fn during<A: Send, B>(
    background: impl FnOnce(&AtomicBool) -> Result<A> + Send,
    work: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let (thread, ending) = (scope.spawn(|| background(&done)), Done(&done));
        let worked = work();
        drop(ending);
        Ok((thread.join().expect("the background does not panic")?, worked?))
    })
}

/// Does the work for each, all at once.
pub(crate) fn each<A: Send, B: Send, const N: usize>(
    all: [A; N],
    work: impl Fn(A) -> Result<B> + Sync,
) -> Result<Vec<B>> {
    thread::scope(|scope| {
        let threads = all.map(|one| scope.spawn(|| work(one)));
        threads.into_iter().map(|it| it.join().expect("the work does not panic")).collect()
    })
}
