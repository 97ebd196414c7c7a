//! The median, and how far the runs pin it down.

use lab_model::Span;

/// The chance that the true median lies beyond one end of its interval.
const TAIL_PROBABILITY: f64 = 0.025;

/// Some runs' times. One that was not seen may be any later one, so it leaves no true maximum, and
/// perhaps no median.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spread {
    pub(crate) median: Option<Span>,
    pub(crate) least: Option<Span>,
    pub(crate) most: Option<Span>,
}

impl Spread {
    pub(crate) fn of(times: &[Option<Span>]) -> Self {
        let all = || times.iter().map(|it| it.map_or(f64::INFINITY, |it| it.0 as f64));
        let [median, least, most] = [median(all()), all().reduce(f64::min), all().reduce(f64::max)]
            .map(|value| value.filter(|it| it.is_finite()).map(|it| Span(it as i64)));
        Self { median, least, most }
    }
}

/// The middle value, or the mean of the middle two.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = sorted(values);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// The narrowest interval between two of the values that holds the true median with 95%
/// confidence, whatever their distribution. With fewer than six it is their range.
pub(super) fn median_interval(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    let sorted = sorted(values);
    let count = sorted.len();
    // The binomial terms are kept as logarithms, since 2 to the power of -count underflows.
    let (mut log_term, mut below) = (count as f64 * 0.5_f64.ln(), 0.0);
    let rank = (1..=count / 2).take_while(|&rank| {
        below += log_term.exp();
        log_term += ((count + 1 - rank) as f64 / rank as f64).ln();
        below <= TAIL_PROBABILITY
    });
    let rank = rank.last().unwrap_or(1);
    Some([*sorted.get(rank - 1)?, sorted[count - rank]])
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_binomial_tables() {
        let ranks =
            [(1, 1), (5, 1), (8, 1), (9, 2), (11, 2), (12, 3), (14, 3), (20, 6), (2000, 956)];
        for (count, rank) in ranks {
            let expected = [rank, count + 1 - rank].map(f64::from);
            assert_eq!(median_interval((1..=count).rev().map(f64::from)), Some(expected));
        }
        assert_eq!(median_interval([]), None);
    }
}
