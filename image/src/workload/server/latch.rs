//! Turns the results of one check into a steady answer.

use lab_model::{Health, Instant, Latch};

/// A latch, and what it remembers.
pub(super) struct LatchState {
    rule: Latch,
    /// Its position before the streak.
    was_tripped: bool,
    /// The latest results in a row that speak for the other position.
    dissent: Option<Streak>,
}

struct Streak {
    since: Instant,
    length: u32,
}

impl LatchState {
    /// A server has to earn readiness, and is alive until shown otherwise.
    pub(super) fn new(rule: Latch, gates: Health) -> Self {
        Self { rule, was_tripped: gates == Health::Readiness, dissent: None }
    }

    /// A window ends on time, without waiting for the next result.
    pub(super) fn is_tripped(&self, now: Instant) -> bool {
        let flips = |streak: &Streak| match self.rule {
            Latch::Debounce { fail_after, recover_after } => {
                streak.length >= if self.was_tripped { recover_after } else { fail_after }
            }
            Latch::Window { fail_after, recover_after } => {
                let needed = if self.was_tripped { recover_after } else { fail_after };
                now - streak.since >= needed.span()
            }
        };
        self.was_tripped != self.dissent.as_ref().is_some_and(flips)
    }

    pub(super) fn record(&mut self, passed: bool, now: Instant) {
        if self.is_tripped(now) != self.was_tripped {
            (self.was_tripped, self.dissent) = (!self.was_tripped, None);
        }
        if passed == self.was_tripped {
            self.dissent.get_or_insert(Streak { since: now, length: 0 }).length += 1;
        } else {
            self.dissent = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{Period, Span};

    use super::*;

    /// Takes `+` (a pass), `-` or a space for each second, and gives `T` where the latch is tripped.
    fn positions(rule: Latch, gates: Health, results: &str) -> String {
        let mut latch = LatchState::new(rule, gates);
        let position = |(second, result)| {
            let now = Instant(0) + Span::seconds(second);
            if result != ' ' {
                latch.record(result == '+', now);
            }
            if latch.is_tripped(now) { 'T' } else { '.' }
        };
        (0..).zip(results.chars()).map(position).collect()
    }

    fn window(fail_after: u64, recover_after: u64) -> Latch {
        let [fail_after, recover_after] = [fail_after, recover_after].map(Period::seconds);
        Latch::Window { fail_after, recover_after }
    }

    #[test]
    fn a_debounce_counts_results_in_a_row() {
        let rule = Latch::Debounce { fail_after: 3, recover_after: 2 };
        assert_eq!(positions(rule, Health::Liveness, "--+---+-++-"), ".....TTTT..");
    }

    #[test]
    fn a_window_measures_from_the_first_result_of_a_streak() {
        assert_eq!(positions(window(2, 0), Health::Liveness, "--+----+-"), ".....TT..");
        assert_eq!(positions(window(0, 2), Health::Liveness, "-++-+++"), "TTTTTT.");
    }

    #[test]
    fn a_window_ends_between_results() {
        assert_eq!(positions(window(2, 0), Health::Liveness, "-   + "), "..TT..");
    }

    #[test]
    fn only_readiness_starts_tripped() {
        assert_eq!(positions(window(9, 0), Health::Readiness, "-+-"), "T..");
        assert_eq!(positions(window(9, 0), Health::Liveness, "-+-"), "...");
    }
}
