//! Running the driver from a command, so that a signal cleans up instead of killing.

use lab_driver::run::Lab;
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use crate::exit::Failure;

pub(crate) fn drive<T>(work: impl AsyncFnOnce(Lab) -> Result<T, Failure>) -> Result<T, Failure> {
    // The watches run on the workers, so no other work delays their stamps.
    let mut runtime = Builder::new_multi_thread();
    interruptible(runtime.worker_threads(2), async |interrupt| {
        work(Lab::open(lab_agent::this_kernel()?, interrupt)?).await
    })
}

/// For work that needs no lock on the lab's home.
pub(crate) fn interruptible<T>(
    runtime: &mut Builder,
    work: impl AsyncFnOnce(CancellationToken) -> Result<T, Failure>,
) -> Result<T, Failure> {
    runtime.enable_all().build()?.block_on(async {
        let interrupt = CancellationToken::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    tracing::info!("stopping, and cleaning up");
                    interrupt.cancel();
                }
            });
        }
        work(interrupt).await
    })
}
