//! An event as a line, both of an agent's reports and of a record.
//!
//! The kinds that come in floods are written by hand, which is several times faster than serde.
//! serde alone defines the format, and a test holds these to its very bytes.

use std::{
    io::{Result, Write},
    net::SocketAddr,
};

use serde::Serialize;

use super::{Body, Event, Flow, PodEvent, Segment};
use crate::Stamp;

/// Writes each piece's JSON after the text that stands before it.
macro_rules! pieces {
    ($out:ident, $($text:literal $piece:expr),* $(; $end:literal)?) => {{
        $( $out.write_all($text.as_bytes())?; $piece.write($out)?; )*
        $( $out.write_all($end.as_bytes())?; )?
        Ok(())
    }};
}

impl Event {
    /// Writes `{"event":…}` and a line feed, in many small writes.
    pub fn write_line(&self, out: &mut impl Write) -> Result<()> {
        let Self { stamp, body } = self;
        pieces!(out, r#"{"event":{"stamp":"# stamp, r#","body":"# body; "}}\n")
    }
}

trait Piece {
    fn write(&self, out: &mut impl Write) -> Result<()>;
}

/// Left to serde.
struct Plain<T>(T);

impl<T: Serialize> Piece for Plain<T> {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        Ok(serde_json::to_writer(out, &self.0)?)
    }
}

impl Piece for Stamp {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let Self { clock, earliest, latest, source, error_ns: 0 } = self else {
            return Plain(self).write(out);
        };
        pieces!(out,
            r#"{"clock":"# Plain(clock), r#","earliest":"# Plain(earliest),
            r#","latest":"# Plain(latest), r#","source":"# Plain(source); "}")
    }
}

impl Piece for Body {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let Self::Pod { netns, what } = self else { return Plain(self).write(out) };
        pieces!(out, r#"{"pod":{"netns":"# Plain(netns), r#","what":"# what; "}}")
    }
}

impl Piece for PodEvent {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        match self {
            Self::SynSent(flow) => pieces!(out, r#"{"syn_sent":"# flow; "}"),
            Self::Connected(flow) => pieces!(out, r#"{"connected":"# flow; "}"),
            Self::Accepted(flow) => pieces!(out, r#"{"accepted":"# flow; "}"),
            Self::Closed(flow) => pieces!(out, r#"{"closed":"# flow; "}"),
            Self::ResetSent(segment) => pieces!(out, r#"{"reset_sent":"# segment; "}"),
            Self::ResetForged(segment) => pieces!(out, r#"{"reset_forged":"# segment; "}"),
            Self::ResetReceived(segment) => pieces!(out, r#"{"reset_received":"# segment; "}"),
            other => Plain(other).write(out),
        }
    }
}

impl Piece for Segment {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let Self { flow, seq, ack, flags } = self;
        pieces!(out,
            r#"{"flow":"# flow, r#","seq":"# Plain(seq), r#","ack":"# Plain(ack),
            r#","flags":"# Plain(flags); "}")
    }
}

impl Piece for Flow {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let Self { local, remote } = self;
        pieces!(out, r#"{"local":"# local, r#","remote":"# remote; "}")
    }
}

impl Piece for SocketAddr {
    fn write(&self, out: &mut impl Write) -> Result<()> {
        let Self::V4(address) = self else { return Plain(self).write(out) };
        let [a, b, c, d] = address.ip().octets().map(Plain);
        pieces!(out, "\"" a, "." b, "." c, "." d, ":" Plain(address.port()); "\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Instant, NetnsId, Source, protocol::Report};

    #[test]
    fn each_line_has_the_bytes_that_serde_gives_it() {
        let [local, remote] = ["10.0.255.1:65535", "[fd00::1]:0"].map(|it| it.parse().unwrap());
        let flow = Flow { local, remote };
        let segment = Segment { flow, seq: u32::MAX, ack: 0, flags: 20 };
        let of_flows =
            [PodEvent::SynSent, PodEvent::Connected, PodEvent::Accepted, PodEvent::Closed];
        let of_segments = [PodEvent::ResetSent, PodEvent::ResetForged, PodEvent::ResetReceived];
        let kinds = (of_flows.map(|it| it(flow)).into_iter())
            .chain(of_segments.map(|it| it(segment)))
            .chain([PodEvent::Healed]);
        let bodies = kinds.map(|what| Body::Pod { netns: NetnsId(7), what }).chain([Body::Heal]);
        for (body, error_ns) in bodies.zip([0, 9].into_iter().cycle()) {
            let stamp =
                Stamp { error_ns, ..Stamp::between(Instant(1), Instant(u64::MAX), Source::Kernel) };
            let (event, mut line) = (Event { stamp, body }, Vec::new());
            event.write_line(&mut line).unwrap();
            let wanted = serde_json::to_string(&Report::Event(event)).unwrap() + "\n";
            assert_eq!(String::from_utf8(line).unwrap(), wanted);
        }
    }
}
