//! A bound on what a compressed file may unpack to, so that a small one cannot take much memory.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// Real records unpack to between 12 and 21 times their size.
const MAX_RATIO: u64 = 100;
/// What any file may unpack to on top of that.
const ALLOWANCE: u64 = 32 << 20;

/// A decoder's input.
pub(crate) struct Packed<R> {
    input: R,
    read: Arc<AtomicU64>,
}

/// A decoder that fails once it has given far more than it took.
pub(crate) struct Bounded<D> {
    decoder: D,
    packed: Arc<AtomicU64>,
    unpacked: u64,
}

impl<D> Bounded<D> {
    pub(crate) fn new<R>(
        input: R,
        decoder: impl FnOnce(Packed<R>) -> io::Result<D>,
    ) -> io::Result<Self> {
        let packed = Arc::<AtomicU64>::default();
        Ok(Self { decoder: decoder(Packed { input, read: packed.clone() })?, packed, unpacked: 0 })
    }
}

impl<R: Read> Read for Packed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&length| _ = self.read.fetch_add(length as u64, Relaxed))
    }
}

impl<D: Read> Read for Bounded<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer)?;
        self.unpacked += length as u64;
        if self.unpacked > ALLOWANCE + MAX_RATIO * self.packed.load(Relaxed) {
            return Err(io::Error::other(format!(
                "it unpacks past the limit of {} MiB plus {MAX_RATIO} times its size",
                ALLOWANCE >> 20
            )));
        }
        Ok(length)
    }
}
