//! The kinds of line that the reference lab's judge reads, under that lab's keys.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use lab_model::{NodeName, PodName};
use serde::{Deserialize, Deserializer, de};

use super::quantity::{Ending, Millis};

/// Each kind has its stamp first, so that lines of one kind sort by time.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(tag = "ev", rename_all = "lowercase")]
pub(super) enum Line {
    /// A request of client `p` on node `n`, which lasted `d` and came from port `lp`.
    Req {
        t: Millis,
        p: PodName,
        n: NodeName,
        d: Millis,
        o: Ending,
        lp: Option<u16>,
    },
    /// A client's socket connected or closed.
    Sock {
        t: Millis,
        p: PodName,
        n: NodeName,
        what: String,
        lp: Option<u16>,
    },
    /// The HTTP server's state machine `m` moved `to` a state `on` an event.
    Rec {
        at: Millis,
        p: PodName,
        m: String,
        to: Option<String>,
        on: Option<String>,
    },
    /// The gRPC server got SIGTERM.
    Stopping {
        t: Millis,
        p: PodName,
    },
    Pod(Pod),
    Slice {
        t: Millis,
        svc: Option<String>,
        eps: Option<Vec<Endpoint>>,
    },
    Rules(Backends),
    Eds(Backends),
    Lds(Listeners),
    #[serde(other)]
    Other,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Pod {
    pub(super) t: Millis,
    #[serde(rename = "type")]
    pub(super) change: String,
    pub(super) name: PodName,
    pub(super) ip: Option<IpAddr>,
    pub(super) del: bool,
    pub(super) ready: bool,
    pub(super) labels: Option<Labels>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Labels {
    pub(super) app: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Endpoint {
    pub(super) ip: Option<IpAddr>,
    #[serde(rename = "r")]
    pub(super) ready: Option<bool>,
}

/// The poll at `t` found other backends than the one at `prev`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Backends {
    pub(super) t: Millis,
    pub(super) prev: Option<Millis>,
    pub(super) node: NodeName,
    #[serde(rename = "b")]
    pub(super) backends: Vec<SocketAddr>,
}

/// The poll at `t` found another count of listener changes than the one at `prev`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Listeners {
    pub(super) t: Millis,
    pub(super) prev: Option<Millis>,
    pub(super) pod: PodName,
    #[serde(rename = "mod")]
    pub(super) modified: Option<u64>,
}

/// Reads a run's lines, keeping none of the other kinds, in an order that is not the record's.
pub(super) fn sorted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Line>, D::Error> {
    struct Known;

    impl<'de> de::Visitor<'de> for Known {
        type Value = Vec<Line>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array of lines")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut all: A) -> Result<Vec<Line>, A::Error> {
            let mut lines = Vec::new();
            while let Some(line) = all.next_element()? {
                if line != Line::Other {
                    lines.push(line);
                }
            }
            lines.sort();
            Ok(lines)
        }
    }

    deserializer.deserialize_seq(Known)
}
