//! A short cut for the few kinds of line that a large record is made of.
//!
//! It knows each only in the very bytes that the writer gives it, and is several times faster than
//! serde. Any other line is left to serde, which alone defines the format and reports errors.

use std::net::SocketAddr;

use lab_model::{
    ClockId, Instant, NetnsId, NodeName, PodName, Source, Stamp,
    event::{
        Body, Event, Flow, NodeEvent, Outcome, PodEvent, Request, Route, Segment, SharedConnect,
    },
    fault::Direction,
};

/// Names are searched one by one, so a run with more than this shares only its first.
const MAX_NAMES: usize = 128;

/// The names that a run has had so far, so that its events share them.
#[derive(Default)]
pub struct Quick {
    pods: Vec<PodName>,
    nodes: Vec<NodeName>,
}

impl Quick {
    /// The event that `text` begins with, and the length of its line.
    pub fn event(&mut self, text: &[u8]) -> Option<(Event, usize)> {
        let rest = &mut Rest(text);
        let clock = ClockId(rest.after(br#"{"event":{"stamp":{"clock":"#)?.number()?);
        let earliest = Instant(rest.after(br#","earliest":"#)?.number()?);
        let latest = Instant(rest.after(br#","latest":"#)?.number()?);
        let (source, body) = if rest.skip(br#","source":"kernel"},"body":{"pod":{"netns":"#) {
            let netns = NetnsId(rest.number()?);
            let what = pod_event(rest.after(br#","what":{""#)?)?;
            rest.after(b"}")?;
            (Source::Kernel, Body::Pod { netns, what })
        } else if rest.skip(br#","source":"kernel"},"body":{"node":{"node":""#) {
            let node = rest.name(&mut self.nodes, NodeName::as_str)?;
            let client = rest.after(br#"","what":{"routed":{"client":""#)?.address()?;
            let service = rest.after(br#"","service":""#)?.address()?;
            let backend = rest.after(br#"","backend":""#)?.address()?;
            rest.after(br#""}}"#)?;
            let what = NodeEvent::Routed(Route { client, service, backend });
            (Source::Kernel, Body::Node { node, what })
        } else {
            rest.after(br#","source":"client"},"body":{"request":{"client":""#)?;
            (Source::Client, Body::Request(self.request(rest)?))
        };
        let length = text.len() - rest.after(b"}}}}\n")?.0.len();
        Some((
            Event { stamp: Stamp { clock, earliest, latest, source, error_ns: 0 }, body },
            length,
        ))
    }

    fn request(&mut self, rest: &mut Rest<'_>) -> Option<Request> {
        let client = rest.name(&mut self.pods, PodName::as_str)?;
        let id = rest.after(br#"","id":"#)?.number()?;
        let due = Instant(rest.after(br#","due":"#)?.number()?);
        let port = Some(rest.after(br#","port":"#)?.number()?);
        let mut shared = None;
        if rest.skip(br#","shared":{"began":"#) {
            let began = Instant(rest.number()?);
            let in_backoff = rest.skip(br#","in_backoff":true}"#);
            (in_backoff || rest.skip(br#","in_backoff":false}"#)).then_some(())?;
            shared = Some(SharedConnect { began, in_backoff });
        }
        let outcome = if rest.skip(br#","outcome":"ok""#) {
            Outcome::Ok
        } else if rest.skip(br#","outcome":"timeout""#) {
            Outcome::Timeout
        } else if rest.skip(br#","outcome":"refused""#) {
            Outcome::Refused
        } else if rest.skip(br#","outcome":"reset""#) {
            Outcome::Reset
        } else {
            let status = rest.after(br#","outcome":{"status":"#)?.number()?;
            rest.after(b"}").map(|_| Outcome::Status(status))?
        };
        let mut answered_by = None;
        if !rest.skip(br#","answered_by":null"#) {
            rest.after(br#","answered_by":""#)?;
            answered_by = Some(rest.name(&mut self.pods, PodName::as_str)?);
            rest.after(b"\"")?;
        }
        Some(Request {
            client,
            id,
            due,
            port,
            shared,
            backend: None,
            outcome,
            answered_by,
            first_attempt: None,
        })
    }
}

fn pod_event(rest: &mut Rest<'_>) -> Option<PodEvent> {
    Some(if rest.skip(br#"closed":"#) {
        PodEvent::Closed(rest.flow()?)
    } else if rest.skip(br#"syn_sent":"#) {
        PodEvent::SynSent(rest.flow()?)
    } else if rest.skip(br#"connected":"#) {
        PodEvent::Connected(rest.flow()?)
    } else if rest.skip(br#"retransmitted":"#) {
        PodEvent::Retransmitted { flow: rest.flow()?, segments: 1 }
    } else if rest.skip(br#"connect_failed":{"flow":"#) {
        let (flow, errno) = (rest.flow()?, rest.after(br#","errno":"#)?.number()?);
        rest.after(b"}").map(|_| PodEvent::ConnectFailed { flow, errno })?
    } else if rest.skip(br#"reset_received":"#) {
        PodEvent::ResetReceived(rest.segment()?)
    } else if rest.skip(br#"reset_sent":"#) {
        PodEvent::ResetSent(rest.segment()?)
    } else if rest.skip(br#"reset_forged":"#) {
        PodEvent::ResetForged(rest.segment()?)
    } else {
        let segment = rest.after(br#"hit":{"direction":"inbound","segment":"#)?.segment()?;
        rest.after(b"}").map(|_| PodEvent::Hit { direction: Direction::Inbound, segment })?
    })
}

/// What is left of the text.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    /// The length is part of the type, so that the comparison compiles to a few instructions.
    fn skip<const N: usize>(&mut self, expected: &[u8; N]) -> bool {
        let found = self.0.split_first_chunk().filter(|(first, _)| *first == expected);
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn after<const N: usize>(&mut self, expected: &[u8; N]) -> Option<&mut Self> {
        self.skip(expected).then_some(self)
    }

    /// With no leading zero, and too few digits to overflow.
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let (mut value, mut digits) = (0_u64, 0);
        while let Some(digit @ 0..10) = self.0.get(digits).map(|it| it.wrapping_sub(b'0')) {
            (value, digits) = (value.wrapping_mul(10).wrapping_add(digit.into()), digits + 1);
        }
        (digits == 1 || ((2..20).contains(&digits) && self.0[0] != b'0')).then_some(())?;
        self.0 = &self.0[digits..];
        value.try_into().ok()
    }

    fn address(&mut self) -> Option<SocketAddr> {
        let ip: [u8; 4] = [
            self.number()?,
            self.after(b".")?.number()?,
            self.after(b".")?.number()?,
            self.after(b".")?.number()?,
        ];
        Some(SocketAddr::new(ip.into(), self.after(b":")?.number()?))
    }

    fn flow(&mut self) -> Option<Flow> {
        let local = self.after(br#"{"local":""#)?.address()?;
        let remote = self.after(br#"","remote":""#)?.address()?;
        self.after(br#""}"#).map(|_| Flow { local, remote })
    }

    fn segment(&mut self) -> Option<Segment> {
        let flow = self.after(br#"{"flow":"#)?.flow()?;
        let seq = self.after(br#","seq":"#)?.number()?;
        let ack = self.after(br#","ack":"#)?.number()?;
        let flags = self.after(br#","flags":"#)?.number()?;
        self.after(b"}").map(|_| Segment { flow, seq, ack, flags })
    }

    /// Up to the closing quote, if nothing in it is escaped.
    fn name<T>(&mut self, known: &mut Vec<T>, text: impl Fn(&T) -> &str) -> Option<T>
    where
        T: Clone + for<'t> From<&'t str>,
    {
        let is_next = |name: &&T| {
            let name = text(name).as_bytes();
            self.0.get(name.len()) == Some(&b'"') && self.0.starts_with(name)
        };
        let name = known.iter().find(is_next).cloned().or_else(|| {
            let length = self.0.iter().position(|it| matches!(it, b'"' | b'\\' | ..b' '))?;
            let name = T::from(str::from_utf8(&self.0[..length]).ok()?);
            known.extend((known.len() < MAX_NAMES).then(|| name.clone()));
            Some(name)
        })?;
        self.0 = &self.0[text(&name).len()..];
        Some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Line;

    /// The lines of real records, each with its line feed.
    fn lines() -> Vec<Vec<u8>> {
        let names = ["reset", "grpc-deletion", "redis-blackhole-restarts-short"];
        let each = names.iter().flat_map(|name| {
            let path = format!("{}/../../records/{name}.jsonl.zst", env!("CARGO_MANIFEST_DIR"));
            let text = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
            text.split_inclusive(|it| *it == b'\n').map(Vec::from).collect::<Vec<_>>()
        });
        each.collect()
    }

    /// Whether the short cut took the line.
    fn agrees_with_serde(quick: &mut Quick, line: &[u8]) -> bool {
        let Some((event, length)) = quick.event(line) else { return false };
        let read = serde_json::from_slice(&line[..length]).ok();
        assert_eq!(read, Some(Line::Event(event)), "{}", String::from_utf8_lossy(line));
        true
    }

    #[test]
    fn it_takes_nearly_every_real_line_and_reads_it_as_serde_does() {
        let (lines, mut quick) = (lines(), Quick::default());
        let taken = lines.iter().filter(|line| agrees_with_serde(&mut quick, line)).count();
        assert!(taken * 100 > lines.len() * 97, "{taken} of {}", lines.len());
    }

    #[test]
    fn it_takes_a_damaged_line_only_if_serde_reads_it_the_same() {
        let (mut random, mut quick, mut taken) = (fastrand::Rng::with_seed(1), Quick::default(), 0);
        for mut line in lines() {
            let at = random.usize(..line.len());
            let any = random.u8(..);
            let byte = random.choice([b'0', b'9', b'"', b'\\', b'}', b'\n', any]).unwrap();
            match random.u8(..3) {
                0 => line[at] = byte,
                1 => _ = line.splice(at..at, vec![byte; random.usize(1..9)]),
                _ => _ = line.remove(at),
            }
            taken += usize::from(agrees_with_serde(&mut quick, &line));
        }
        assert!(taken > 1000);
    }
}
