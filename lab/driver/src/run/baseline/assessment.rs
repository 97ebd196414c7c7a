//! Deciding from consecutive samples whether a service keeps up with the clients.

use lab_model::{Span, event::Outcome};

use super::sample::Sample;

/// A smaller rise in the median latency from one sample to the next is noise.
const MIN_LATENCY_RISE: Span = Span::millis(50);
/// After this many rises in a row, the queue is taken to grow until requests time out.
const MAX_LATENCY_RISES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Assessment {
    Healthy,
    /// It takes another sample to tell.
    Undecided,
    /// Requests fail as they would while the service starts.
    Unavailable,
    Failing,
    /// No request has failed yet, but the latency keeps rising.
    Queueing,
}

#[derive(Default)]
pub(super) struct Assessor {
    previous: Option<Sample>,
    has_succeeded: bool,
    has_connected_failure: bool,
    latency_rise_count: u32,
}

impl Assessor {
    pub(super) fn assess(&mut self, sample: &Sample) -> Assessment {
        let (previous, had_succeeded) = (self.previous.replace(sample.clone()), self.has_succeeded);
        self.has_succeeded |= sample.has_success();
        self.has_connected_failure |=
            sample.group_failures().iter().any(|&(outcome, _)| outcome != Outcome::Refused);
        if sample.0.is_empty() {
            return Assessment::Undecided;
        }
        if sample.count_failures() == 0 {
            return self.assess_latency(previous.as_ref(), sample);
        }
        // A stray failure does not recur, and those of a warm-up decline quickly.
        let previous_share = previous.map_or(0.0, |previous| previous.get_failure_share());
        if previous_share == 0.0 || sample.get_failure_share() < previous_share / 2.0 {
            Assessment::Undecided
        } else if sample.is_rate_limited() || (had_succeeded && self.has_connected_failure) {
            Assessment::Failing
        } else {
            Assessment::Unavailable
        }
    }

    fn assess_latency(&mut self, previous: Option<&Sample>, sample: &Sample) -> Assessment {
        let [first, last] = sample.get_latencies();
        let earlier = previous.map_or(first, |previous| previous.get_latencies()[1]);
        if last - earlier < MIN_LATENCY_RISE {
            return Assessment::Healthy;
        }
        self.latency_rise_count += 1;
        if self.latency_rise_count < MAX_LATENCY_RISES {
            Assessment::Undecided
        } else {
            Assessment::Queueing
        }
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{Instant, Source, Stamp};

    use super::{Assessment::*, *};

    /// 300 requests, of which `failure_count` fail at even intervals.
    fn create_sample(failure_count: i64, outcome: Outcome, latency: impl Fn(i64) -> i64) -> Sample {
        let requests = (0..300).map(|index| {
            let has_failed = (index + 1) * failure_count / 300 > index * failure_count / 300;
            let end = Instant(0) + Span::millis(latency(index));
            let stamp = Stamp::between(Instant(0), end, Source::Client);
            (stamp, if has_failed { outcome } else { Outcome::Ok })
        });
        Sample(requests.collect())
    }

    fn assess_all(samples: impl Iterator<Item = Sample>) -> Vec<Assessment> {
        let mut assessor = Assessor::default();
        samples.map(|sample| assessor.assess(&sample)).collect()
    }

    #[test]
    fn only_persistent_failures_are_reported() {
        let cases: [(Outcome, &[i64], &[Assessment]); 9] = [
            (Outcome::Reset, &[0], &[Healthy]),
            (Outcome::Reset, &[1, 0], &[Undecided, Healthy]),
            (Outcome::Timeout, &[200, 40, 0], &[Undecided, Undecided, Healthy]),
            (Outcome::Status(503), &[6, 5], &[Undecided, Failing]),
            (Outcome::Timeout, &[100, 300], &[Undecided, Failing]),
            (Outcome::Status(429), &[300, 300], &[Undecided, Failing]),
            (Outcome::Timeout, &[300, 300], &[Undecided, Unavailable]),
            (Outcome::Status(503), &[300, 250, 0], &[Undecided, Unavailable, Healthy]),
            (Outcome::Refused, &[150, 150, 0], &[Undecided, Unavailable, Healthy]),
        ];
        for (outcome, failure_counts, expected) in cases {
            let samples = failure_counts.iter().map(|&count| create_sample(count, outcome, |_| 1));
            assert_eq!(assess_all(samples), expected, "{outcome} {failure_counts:?}");
        }
    }

    #[test]
    fn rising_latency_is_reported_and_constant_latency_is_not() {
        let rising = (0..4).map(|n| create_sample(0, Outcome::Ok, |index| n * 300 + index));
        assert_eq!(assess_all(rising), [Undecided, Undecided, Undecided, Queueing]);
        assert_eq!(assess_all([create_sample(0, Outcome::Ok, |_| 1500)].into_iter()), [Healthy]);
    }
}
