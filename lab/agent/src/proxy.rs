//! Following a mesh's proxy. The kernel sees each push come and its acknowledgement leave, which
//! bounds a change. The admin port is asked only afterwards, so that asking delays nothing.

mod admin;
mod exchange;
#[cfg(test)]
mod fuzz;
mod log;
mod tail;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use lab_model::{
    Instant, MeshMode, NetnsId, Pid, Source, Span, Stamp,
    event::{Body, Event, PodEvent, ProxyEvent},
    protocol::{Proxy, Target},
};

pub(crate) use self::admin::get;
use self::{
    admin::Holdings,
    exchange::{Exchanges, QUIET},
    tail::Tail,
};
use crate::{error::Result, namespace::Namespace, process};

/// A proxy that gets pushes without a pause is asked this often all the same.
const BUSY_INTERVAL: Span = Span::millis(200);
/// And one that gets none this often, since a host can fail or be ejected without a push.
const IDLE_INTERVAL: Span = Span::seconds(5);

pub(crate) struct Follower {
    proxy: Arc<Proxy>,
    pid: Pid,
    namespace: Arc<Namespace>,
    log: Tail,
    exchanges: Exchanges,
    /// The last answer that has been reported.
    known: Option<Answer>,
    question: Question,
}

/// What the admin port said, and the time from asking to its answer.
struct Answer {
    holdings: Holdings,
    asked: Stamp,
}

enum Question {
    /// The last one was put at this time.
    None(Instant),
    /// On a thread of its own, so that a slow proxy cannot make a gate late.
    Open(JoinHandle<Result<Answer>>),
    /// It waits until the probes have told of all that happened around it.
    Answered(Answer),
}

impl Follower {
    pub(crate) fn start(proxy: Proxy) -> Result<Self> {
        let pid = process::find(&Target::Container(proxy.container.clone()))?;
        Ok(Self {
            pid,
            namespace: Arc::new(Namespace::of(process::thread_at_home(pid))?),
            log: Tail::of_container(&proxy.container)?,
            exchanges: Exchanges::since(Instant::now()),
            known: None,
            question: Question::None(Instant::default()),
            proxy: Arc::new(proxy),
        })
    }

    pub(crate) fn netns(&self) -> NetnsId {
        self.namespace.id
    }

    pub(crate) fn note(&mut self, event: &Event) {
        if let Body::Pod { netns, what: PodEvent::Xds(direction) } = event.body
            && netns == self.netns()
        {
            self.exchanges.add(event.stamp.earliest, direction);
        }
    }

    /// Reports what is new, and tells whether more can come. All that the probes saw before
    /// `drained` has been noted.
    pub(crate) fn tend(&mut self, drained: Instant, events: &mut Vec<Event>) -> bool {
        let is_alive = process::is_alive(self.pid);
        for line in self.log.lines() {
            events.extend(log::read(&line, &self.proxy).map(|(stamp, it)| self.event(stamp, it)));
        }
        self.question = match std::mem::replace(&mut self.question, Question::None(drained)) {
            Question::None(last) if is_alive && self.is_due(last, drained) => self.ask(),
            Question::Open(thread) if thread.is_finished() => {
                match thread.join().expect("asking does not panic") {
                    Ok(answer) => Question::Answered(answer),
                    // It is starting or stopping. One that never answers shows as never updated.
                    Err(error) => {
                        tracing::debug!("{}: {error}", self.proxy.pod);
                        Question::None(drained)
                    }
                }
            }
            Question::Answered(answer) if answer.asked.latest + QUIET < drained => {
                let asked = answer.asked.earliest;
                self.report(answer, events);
                Question::None(asked)
            }
            unchanged => unchanged,
        };
        is_alive
    }

    /// Reports a ztunnel's counts of connections.
    pub(crate) fn count(&self, events: &mut Vec<Event>) {
        let began = Instant::now();
        if self.proxy.mode == MeshMode::Ambient
            && let Ok(counters) = self.namespace.enter(admin::connection_counters)
        {
            let stamp = Stamp::since(began, Source::Agent);
            events.push(self.event(stamp, ProxyEvent::Counters(counters)));
        }
    }

    fn is_due(&self, last: Instant, now: Instant) -> bool {
        let Some(known) = &self.known else { return now - last > BUSY_INTERVAL };
        match self.exchanges.latest().filter(|&it| it + QUIET > known.asked.earliest) {
            Some(message) => now - message > QUIET || now - last > BUSY_INTERVAL,
            None => now - last > IDLE_INTERVAL,
        }
    }

    fn ask(&self) -> Question {
        let (proxy, namespace) = (self.proxy.clone(), self.namespace.clone());
        Question::Open(thread::spawn(move || {
            namespace.enter(|| {
                let began = Instant::now();
                let holdings = admin::holdings(&proxy)?;
                Ok(Answer { holdings, asked: Stamp::since(began, Source::Agent) })
            })
        }))
    }

    fn report(&mut self, answer: Answer, events: &mut Vec<Event>) {
        let Holdings { backends, policy } = &answer.holdings;
        let stamp = match &self.known {
            Some(known) => self.exchanges.narrow(known.asked.earliest, answer.asked.latest),
            None => Stamp { source: Source::List, ..answer.asked },
        };
        let before = self.known.as_ref().map(|it| &it.holdings);
        if before.is_none_or(|it| it.backends != *backends) {
            events.push(self.event(stamp, ProxyEvent::Backends(backends.clone())));
        }
        if before.is_some_and(|it| it.policy != *policy) {
            events.push(self.event(stamp, ProxyEvent::PolicyUpdated));
        }
        self.exchanges.forget_before(answer.asked.earliest);
        self.known = Some(answer);
    }

    fn event(&self, stamp: Stamp, what: ProxyEvent) -> Event {
        Event { stamp, body: Body::Proxy { pod: self.proxy.pod.clone(), what } }
    }
}
