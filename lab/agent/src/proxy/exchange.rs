//! A proxy applies a push after it has arrived, and before it acknowledges it.

use lab_model::{Instant, Source, Span, Stamp, fault::Direction};

/// With no message for this long, a proxy is not in the middle of an exchange.
pub(super) const QUIET: Span = Span::millis(20);

/// A message that has gone unanswered for this long was no push: certificates come that way too.
const NO_PUSH: Span = Span::millis(500);

/// The messages between one proxy and istiod, in time order.
pub(super) struct Exchanges {
    /// Messages before this may have been missed.
    watched_since: Instant,
    messages: Vec<(Instant, Direction)>,
}

impl Exchanges {
    pub(super) fn since(watched_since: Instant) -> Self {
        Self { watched_since, messages: Vec::new() }
    }

    pub(super) fn add(&mut self, at: Instant, direction: Direction) {
        self.messages.insert(self.messages.partition_point(|it| it.0 <= at), (at, direction));
    }

    pub(super) fn latest(&self) -> Option<Instant> {
        self.messages.last().map(|it| it.0)
    }

    /// The last one stays, since it tells whether a push is still unanswered.
    pub(super) fn forget_before(&mut self, time: Instant) {
        self.messages.drain(..self.messages.partition_point(|it| it.0 < time).saturating_sub(1));
    }

    /// The bounds of a change that the admin port lacked at `without`, and had at `with`. An end
    /// that falls into an exchange stays where it is.
    pub(super) fn narrow(&self, without: Instant, with: Instant) -> Stamp {
        let (before, rest) =
            self.messages.split_at(self.messages.partition_point(|it| it.0 < without));
        let (between, after) = rest.split_at(rest.partition_point(|it| it.0 <= with));
        let was_at_rest = self.watched_since + QUIET < without
            && before.last().is_none_or(|&(at, way)| match way {
                Direction::Inbound => between.first().is_some_and(|next| at + NO_PUSH < next.0),
                Direction::Outbound => at + QUIET < without,
            });
        let is_at_rest = after.first().is_none_or(|&(at, _)| with + QUIET < at);
        let has_push =
            before.last().into_iter().chain(between).any(|it| it.1 == Direction::Inbound);

        let pushed = between.first().filter(|it| was_at_rest && it.1 == Direction::Inbound);
        let acknowledged =
            between.last().filter(|it| is_at_rest && has_push && it.1 == Direction::Outbound);
        let source =
            if pushed.and(acknowledged).is_some() { Source::Kernel } else { Source::Agent };
        Stamp::between(
            pushed.map_or(without, |it| it.0),
            acknowledged.map_or(with, |it| it.0),
            source,
        )
    }
}

#[cfg(test)]
mod tests {
    use Direction::{Inbound as Push, Outbound as Ack};

    use super::*;

    /// The bounds in milliseconds, where the admin port was asked at 100 and at 300.
    fn bounds(messages: &[(i64, Direction)]) -> [f64; 2] {
        let at = |millis| Instant::default() + Span::millis(1000 + millis);
        let mut exchanges = Exchanges::since(Instant::default());
        messages.iter().for_each(|&(millis, way)| exchanges.add(at(millis), way));
        exchanges.forget_before(at(100));
        let stamp = exchanges.narrow(at(100), at(300));
        [stamp.earliest, stamp.latest].map(|it| (it - at(0)).as_millis())
    }

    #[test]
    fn a_change_lies_between_the_first_push_and_the_last_acknowledgement() {
        assert_eq!(bounds(&[(10, Push), (11, Ack), (200, Push), (202, Ack)]), [200.0, 202.0]);
        assert_eq!(bounds(&[(-600, Push), (200, Push), (202, Ack)]), [200.0, 202.0]);
        assert_eq!(bounds(&[(205, Ack), (200, Push), (201, Push), (202, Ack)]), [200.0, 205.0]);
    }

    #[test]
    fn a_push_that_was_under_way_leaves_the_beginning_at_the_question() {
        assert_eq!(bounds(&[(50, Push), (200, Push), (202, Ack)]), [100.0, 202.0]);
        assert_eq!(bounds(&[(98, Push), (110, Ack)]), [100.0, 110.0]);
        assert_eq!(bounds(&[(90, Push), (91, Ack), (200, Push), (202, Ack)]), [100.0, 202.0]);
        assert_eq!(bounds(&[(150, Ack), (200, Push), (202, Ack)]), [100.0, 202.0]);
    }

    #[test]
    fn an_acknowledgement_still_to_come_leaves_the_end_at_the_answer() {
        assert_eq!(bounds(&[(200, Push)]), [200.0, 300.0]);
        assert_eq!(bounds(&[(200, Push), (201, Push), (202, Ack), (305, Ack)]), [200.0, 300.0]);
    }

    #[test]
    fn a_change_with_no_push_is_not_narrowed() {
        assert_eq!(bounds(&[]), [100.0, 300.0]);
        assert_eq!(bounds(&[(150, Ack)]), [100.0, 300.0]);
    }
}
