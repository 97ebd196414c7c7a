//! The text of a record, whether its file is compressed or not.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use zstd::zstd_safe::DCtx;

pub(super) enum Decoder<R> {
    Zstd(zstd::Decoder<'static, BufReader<R>>),
    Plain(DecodeReaderBytes<BufReader<R>, Vec<u8>>),
}

impl<R: Read> Decoder<R> {
    /// No zstd frame begins with `{` or a byte order mark, and every decompressed record does.
    pub(super) fn new(input: R) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(DCtx::in_size(), input);
        if let [b'{' | 0xef | 0xfe | 0xff, ..] = input.fill_buf()? {
            Ok(Self::Plain(DecodeReaderBytesBuilder::new().build(input)))
        } else {
            zstd::Decoder::with_buffer(input).map(Self::Zstd)
        }
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Zstd(text) => text.read(buffer),
            Self::Plain(text) => text.read(buffer),
        }
    }
}
