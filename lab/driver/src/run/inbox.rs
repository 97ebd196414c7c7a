//! The events that have come and wait for the runner, up to a limit.
//!
//! To stop reading an agent instead would also hold back its answers, for which the runner may be
//! waiting. So past the limit its events are dropped, and from then on the inbox only fails.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use lab_model::event::{Body, Event};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::RunError;

/// Ten seconds of the fastest `lab watch`, or half a minute of the busiest cell of 8 workers.
const LIMIT: usize = 2_000_000;

/// The runner's end.
pub struct Inbox {
    events: UnboundedReceiver<Event>,
    backlog: Arc<Backlog>,
}

/// The end of the agents and the watches.
#[derive(Clone)]
pub struct Feed {
    events: UnboundedSender<Event>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    limit: usize,
    waiting: AtomicUsize,
    has_overflowed: AtomicBool,
}

/// The watches' events are few, and go round the count.
fn counts(event: &Event) -> bool {
    !matches!(event.body, Body::Api(_))
}

impl Feed {
    /// Passes on an agent's event, and tells whether the inbox is still there.
    pub(super) fn send(&self, event: Event) -> bool {
        let Backlog { limit, waiting, has_overflowed } = &*self.backlog;
        if waiting.load(SeqCst) >= *limit {
            has_overflowed.store(true, SeqCst);
        }
        if self.has_overflowed() {
            return !self.events.is_closed();
        }
        waiting.fetch_add(counts(&event).into(), SeqCst);
        self.events.send(event).is_ok()
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.backlog.has_overflowed.load(SeqCst)
    }

    /// For the API server's events alone.
    pub(super) fn for_watches(&self) -> &UnboundedSender<Event> {
        &self.events
    }
}

impl Inbox {
    /// An empty one, and what fills it.
    pub fn open() -> (Feed, Self) {
        Self::with_limit(LIMIT)
    }

    pub(super) fn with_limit(limit: usize) -> (Feed, Self) {
        let (sender, events) = unbounded_channel();
        let backlog = Arc::new(Backlog { limit, ..Backlog::default() });
        (Feed { events: sender, backlog: backlog.clone() }, Self { events, backlog })
    }

    /// Waits for an event. There is none once every feed is gone.
    pub async fn next(&mut self) -> Result<Option<Event>, RunError> {
        self.require_whole()?;
        Ok(self.events.recv().await.inspect(|event| self.note_taken(event)))
    }

    /// An event that has come already.
    pub fn try_next(&mut self) -> Result<Option<Event>, RunError> {
        self.require_whole()?;
        Ok(self.pop())
    }

    /// How many have come.
    pub(super) fn waiting(&self) -> Result<usize, RunError> {
        self.require_whole().map(|()| self.events.len())
    }

    /// Discards what has come, and with it the loss of any of that.
    pub(super) fn clear(&mut self) {
        while self.pop().is_some() {}
        self.backlog.has_overflowed.store(false, SeqCst);
    }

    fn require_whole(&self) -> Result<(), RunError> {
        match self.backlog.has_overflowed.load(SeqCst) {
            true => Err(RunError::Flooded(self.backlog.limit)),
            false => Ok(()),
        }
    }

    fn pop(&mut self) -> Option<Event> {
        self.events.try_recv().ok().inspect(|event| self.note_taken(event))
    }

    fn note_taken(&self, event: &Event) {
        self.backlog.waiting.fetch_sub(counts(event).into(), SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{Source, Stamp, event::ApiEvent};

    use super::*;

    fn event(body: Body) -> Event {
        Event { stamp: Stamp::now(Source::Runner), body }
    }

    #[tokio::test]
    async fn any_number_pass_while_the_runner_keeps_up() {
        let (feed, mut inbox) = Inbox::with_limit(2);
        for _ in 0..5 {
            feed.for_watches().send(event(Body::Api(ApiEvent::Endpoints(Vec::new())))).unwrap();
            assert!(feed.send(event(Body::Heal)) && feed.send(event(Body::Heal)));
            assert!(matches!(inbox.try_next().unwrap().unwrap().body, Body::Api(_)));
            assert!(inbox.next().await.unwrap().is_some() && inbox.try_next().unwrap().is_some());
            assert!(inbox.try_next().unwrap().is_none());
        }
    }

    #[tokio::test]
    async fn one_too_many_fails_every_reading_until_all_are_discarded() {
        let (feed, mut inbox) = Inbox::with_limit(2);
        assert!((0..9).all(|_| feed.send(event(Body::Heal))));
        assert_eq!(inbox.events.len(), 2);
        assert!(inbox.waiting().is_err() && inbox.try_next().is_err());
        assert!(matches!(inbox.next().await, Err(RunError::Flooded(2))));

        inbox.clear();
        feed.send(event(Body::Heal));
        assert_eq!(inbox.waiting().unwrap(), 1);
    }
}
