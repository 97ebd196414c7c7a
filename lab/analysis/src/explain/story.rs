//! All that is known of one request. Times are nanoseconds from the trigger.

use std::{fmt, io, str::FromStr};

use lab_model::{NodeName, PodName, Source, Span};
use serde::{Serialize, Serializer};

use super::{
    Fate, Kind, fate,
    mesh_cause::chosen,
    proof::{self, Said},
};
use crate::{
    Timeline,
    remedy::{Remedy, RemedySelector},
    timeline::{Call, Sight},
};

/// A connection that is stuck sends segments again without end, and the first few tell that.
const MAX_RETRANSMISSIONS: usize = 5;

/// Names a request in a record, as `RUN/CLIENT/NUMBER`.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestId {
    /// The run's place in the record, from 1.
    pub run: usize,
    /// The client's pod.
    pub client: PodName,
    /// The request's place in that client's schedule.
    pub number: u64,
}

/// The text is no request's id.
#[derive(Debug, thiserror::Error)]
#[error(
    "a request is named RUN/CLIENT/NUMBER, as `lab explain` and `lab export requests` print it"
)]
pub struct RequestIdError;

/// One request's story.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Story {
    /// The request.
    pub id: RequestId,
    /// Its client's node.
    pub node: NodeName,
    /// How it ended, in a word or two.
    pub outcome: String,
    /// When it began.
    pub begin_ns: Span,
    /// When it ended.
    pub end_ns: Span,
    /// Whether it succeeded only on a retry.
    pub masked: bool,
    /// Its cause, unless it was served at the first try.
    pub kind: Option<Kind>,
    /// What would have prevented it, if it has a cause.
    pub remedy: Option<Remedy>,
    /// The proof, in one line.
    pub summary: String,
    /// The proof and what else was seen of its connection, in time order.
    pub facts: Vec<Fact>,
}

/// A stamped event, in words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fact {
    /// The stamp's lower bound, or the beginning of something that lasted.
    pub earliest_ns: Span,
    /// Its upper bound, or the end.
    pub latest_ns: Span,
    /// What each of those two owes to the error of another kernel's clock.
    pub clock_error_ns: Span,
    /// Who read the clock.
    pub source: Source,
    /// What happened.
    pub what: String,
    /// Whether the cause rests on it.
    pub proves: bool,
}

impl Story {
    /// The story of a request of the run with this number.
    pub fn new<'a>(run: usize, timeline: &Timeline<'a>, call: &Call<'a>) -> Self {
        Self::with_selector(run, &RemedySelector::new(timeline), call)
    }

    /// Like [`Self::new`], without measuring the run's shutdowns again.
    pub(super) fn with_selector<'a>(
        run: usize,
        selector: &RemedySelector<'_, 'a>,
        call: &Call<'a>,
    ) -> Self {
        let timeline = selector.timeline;
        let (trigger, fate) = (timeline.trigger(), fate(timeline, call));
        let (proof, mut seen) = (fate.proof(timeline, call), sightings(timeline, call));
        seen.retain(|said| proof.iter().all(|it| it.0 != said.0 || it.0.source == Source::Client));
        let fact = |(stamp, what): Said, proves| Fact {
            earliest_ns: stamp.earliest - trigger,
            latest_ns: stamp.latest - trigger,
            clock_error_ns: stamp.error(),
            source: stamp.source,
            what,
            proves,
        };
        let mut facts: Vec<_> = proof.into_iter().map(|it| fact(it, true)).collect();
        facts.extend(seen.into_iter().map(|it| fact(it, false)));
        facts.sort_by_key(|it| it.earliest_ns + it.clock_error_ns);
        let remedy = fate.cause().map(|cause| selector.select_remedy(call, Some(cause)));
        Self {
            id: RequestId::of(run, call),
            node: call.client.node.clone(),
            outcome: call.request.outcome.to_string(),
            begin_ns: call.stamp.estimate().earliest - trigger,
            end_ns: call.stamp.estimate().latest - trigger,
            masked: matches!(fate, Fate::Masked(..)),
            kind: fate.kind(),
            remedy,
            summary: fate.summary(timeline, call),
            facts,
        }
    }
}

fn sightings<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Vec<Said> {
    let name = |pod: &'a PodName| if *pod == call.client.pod { "the client" } else { pod.as_str() };
    let steps = timeline.sightings(call).map(|(at, sight)| match sight {
        Sight::Syn => (at, "the client sent a SYN".into()),
        Sight::Routed(&backend) => match timeline.find_pod(backend, at) {
            Some((pod, _)) if timeline.mesh.is_some() => chosen(at, pod),
            Some((pod, _)) => proof::routed(at, pod),
            None => proof::routed(at, backend),
        },
        Sight::Connected => (at, "the connect succeeded".into()),
        Sight::ConnectFailed(0) => (at, "the client gave the connect up".into()),
        Sight::ConnectFailed(errno) => {
            (at, format!("the connect failed: {}", io::Error::from_raw_os_error(errno as i32)))
        }
        Sight::Closed(pod) => (at, format!("the connection closed in {}", name(pod))),
        Sight::ResetSent(pod) => (at, format!("{} sent a reset", name(pod))),
        Sight::ResetReceived(pod) => (at, format!("a reset reached {}", name(pod))),
    });
    let connected = timeline.sighted(call, |it| it == Sight::Connected).map(|it| it.latest);
    // Those before that are the SYNs, which are among the steps.
    let resent = (timeline.retransmissions(call).iter())
        .filter(|(at, _)| call.kept || connected.is_some_and(|it| at.earliest > it))
        .take(MAX_RETRANSMISSIONS)
        .map(|&(&at, pod)| proof::resent(at, pod));
    let describe_port =
        |port: Option<u16>| port.map_or(String::new(), |port| format!(", on port {port}"));
    let port = describe_port(call.request.first_attempt.as_ref().map_or(call.port, |it| it.port));
    let second_attempt = (call.get_resend_time())
        .map(|at| (at, format!("its second attempt began{}", describe_port(call.request.port))));
    let edges = [
        (call.stamp.beginning(), format!("the request began{port}")),
        (call.stamp.end(), format!("the request ended: {}", call.request.outcome)),
    ];
    let proxied = call.route.filter(|_| call.proxied.is_some()).map(|(at, backend)| {
        timeline.find_backend(call).map_or_else(|| chosen(at, backend), |(pod, _)| chosen(at, pod))
    });
    steps.chain(proxied).chain(resent).chain(second_attempt).chain(edges).collect()
}

impl RequestId {
    /// The id of a request of the run with this number.
    pub fn of(run: usize, call: &Call<'_>) -> Self {
        Self { run, client: call.client.pod.clone(), number: call.request.id }
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.run, self.client, self.number)
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for RequestId {
    type Err = RequestIdError;

    fn from_str(text: &str) -> Result<Self, RequestIdError> {
        let read = || {
            let (run, rest) = text.trim().split_once('/')?;
            let (client, number) = rest.rsplit_once('/')?;
            Some(Self {
                run: run.parse().ok()?,
                client: client.into(),
                number: number.parse().ok()?,
            })
        };
        read().ok_or(RequestIdError)
    }
}
