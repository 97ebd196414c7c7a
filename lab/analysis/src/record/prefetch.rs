//! Reading a few megabytes ahead on another thread.

use std::{
    io::{self, Cursor, Read},
    sync::mpsc::{self, Receiver},
    thread::Scope,
};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

/// Gives the bytes of an input, and then its error if it has one.
pub(super) struct Prefetched {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
}

impl Prefetched {
    /// The thread ends with the input, or once this is dropped.
    pub(super) fn new<'s>(scope: &'s Scope<'s, '_>, mut input: impl Read + Send + 's) -> Self {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        scope.spawn(move || {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                let read = (&mut input).take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
                sender.send(Ok(chunk))?;
                match read {
                    Ok(CHUNK_BYTES) => {}
                    Ok(_) => return Ok(()),
                    Err(error) => return sender.send(Err(error)),
                }
            }
        });
        Self { chunks, chunk: Cursor::default() }
    }
}

impl Read for Prefetched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Ok(chunk) = self.chunks.recv() else { break };
            self.chunk = Cursor::new(chunk?);
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    #[test]
    fn every_byte_comes_before_the_end_or_the_error() {
        for length in [0, 1, CHUNK_BYTES, CHUNK_BYTES * (CHUNKS_AHEAD + 2) + 1] {
            let bytes: Vec<_> = (0..length).map(|it| (it % 251) as u8).collect();
            let (mut whole, mut broken) = (Vec::new(), Vec::new());
            thread::scope(|scope| {
                Prefetched::new(scope, &bytes[..]).read_to_end(&mut whole).unwrap();
                let read = Prefetched::new(scope, bytes.chain(Broken)).read_to_end(&mut broken);
                assert_eq!(read.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
            });
            assert!(whole == bytes && broken == bytes, "of {length} bytes");
        }
    }

    #[test]
    fn an_endless_input_is_read_only_a_bounded_way_ahead() {
        let mut input = io::repeat(0).take(u64::MAX);
        thread::scope(|scope| Prefetched::new(scope, &mut input).read_exact(&mut [0])).unwrap();
        assert!(u64::MAX - input.limit() <= (CHUNK_BYTES * (CHUNKS_AHEAD + 2)) as u64);
    }
}
