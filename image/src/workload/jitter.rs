//! Random variation of a wait.

use std::time::Duration;

/// `wait`, longer or shorter by up to `share` of itself.
pub(super) fn jittered(wait: Duration, share: f64) -> Duration {
    wait.mul_f64((1.0 + share * (2.0 * fastrand::f64() - 1.0)).max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_varies_both_ways_within_its_share() {
        fastrand::seed(1);
        let waits = || (0..1000).map(|_| jittered(Duration::from_secs(1), 0.2).as_millis() / 10);
        assert_eq!((waits().min(), waits().max()), (Some(80), Some(119)));
        assert_eq!(jittered(Duration::from_secs(5), 0.0), Duration::from_secs(5));
    }
}
