//! Intervals from a two-stage bootstrap: it draws environments, then runs within each.
//!
//! The bootstrap alone is far too sure of itself with three environments or a handful of runs. So
//! it only measures each side's spread, and the interval is Welch's, with as many degrees of
//! freedom as the sides have independent units.

use std::collections::BTreeMap;

use distrs::{Normal, StudentsT};
use serde::Serialize;

const RESAMPLES: usize = 2000;
/// The share of the resamples beyond each end of the range that measures their spread.
const TAIL: f64 = 0.025;

/// Where one run's value lies. One that is censored has no upper bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The lower bound.
    pub at_least: f64,
    /// The upper bound, which may be infinite.
    pub at_most: f64,
}

/// How runs are summed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// Their mean.
    Mean,
    /// Their median.
    Median,
    /// Their 90th percentile.
    P90,
    /// Their 99th.
    P99,
}

/// The runs of one side, by environment.
#[derive(Debug, Default)]
pub struct Sample(BTreeMap<u32, Vec<Bounds>>);

/// A statistic of one side. In JSON, a bound that is infinite is null.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// Its value if each run is at its lower bound.
    pub at_least: f64,
    /// Its value if each is at its upper.
    pub at_most: f64,
    /// How many runs have the measure.
    pub runs: usize,
    /// The variances of those two, if there are enough runs.
    #[serde(skip)]
    variances: Option<[f64; 2]>,
    /// The environments if there are several, and else the runs.
    #[serde(skip)]
    units: f64,
}

/// Where a true difference lies. Censored runs leave an end infinite, which in JSON is null.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

impl Bounds {
    /// A value that is known.
    pub fn exactly(value: f64) -> Self {
        Self { at_least: value, at_most: value }
    }
}

impl Statistic {
    pub(super) const QUANTILES: [Self; 3] = [Self::Median, Self::P90, Self::P99];

    /// A quantile needs so many that the largest lies above it with 97.5% confidence.
    pub fn runs_needed(self) -> usize {
        self.share().map_or(3, |share| TAIL.log(share).ceil() as usize)
    }

    fn share(self) -> Option<f64> {
        match self {
            Self::Mean => None,
            Self::Median => Some(0.5),
            Self::P90 => Some(0.9),
            Self::P99 => Some(0.99),
        }
    }

    fn of(self, values: &mut [f64]) -> f64 {
        match self.share() {
            Some(share) => quantile(values, share),
            None => values.iter().sum::<f64>() / values.len() as f64,
        }
    }
}

/// Interpolated between the two nearest values.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = above.iter().copied().reduce(f64::min);
    match above.filter(|it| place.fract() > 0.0 && *it > below) {
        Some(above) => below + (above - below) * place.fract(),
        None => below,
    }
}

impl Sample {
    /// Adds a run.
    pub fn add(&mut self, environment: u32, value: Bounds) {
        self.0.entry(environment).or_default().push(value);
    }

    pub(super) fn runs(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub(super) fn is_all_zero(&self) -> bool {
        self.0.values().flatten().all(|it| it.at_most == 0.0)
    }

    /// `None` if there is no run. The same runs always give the same estimate.
    pub fn estimate(&self, statistic: Statistic) -> Option<Estimate> {
        let runs = Some(self.runs()).filter(|&it| it > 0)?;
        let units = if self.0.len() > 1 { self.0.len() } else { runs } as f64;
        let ends: [fn(&Bounds) -> f64; 2] = [|it| it.at_least, |it| it.at_most];
        let ends: [Vec<Vec<f64>>; 2] =
            ends.map(|end| self.0.values().map(|runs| runs.iter().map(end).collect()).collect());
        let [at_least, at_most] = ends.each_ref().map(|it| statistic.of(&mut it.concat()));
        // Resamples of n units vary by a factor of (n - 1) / n too little.
        let variance = |it: &Vec<_>| resampled_variance(it, statistic) * units / (units - 1.0);
        let variances = (runs >= statistic.runs_needed()).then(|| match &ends {
            [lower, upper] if lower == upper => [variance(lower); 2],
            _ => ends.each_ref().map(variance),
        });
        Some(Estimate { at_least, at_most, runs, variances, units })
    }
}

/// It comes from the resamples' middle range, which a few censored runs leave finite.
fn resampled_variance(environments: &[Vec<f64>], statistic: Statistic) -> f64 {
    let (mut random, mut drawn) = (fastrand::Rng::with_seed(1), Vec::new());
    let resamples = (0..RESAMPLES).map(|_| {
        drawn.clear();
        for _ in environments {
            let runs = &environments[random.usize(..environments.len())];
            drawn.extend(runs.iter().map(|_| runs[random.usize(..runs.len())]));
        }
        statistic.of(&mut drawn)
    });
    let resamples = &mut resamples.collect::<Vec<_>>()[..];
    let (low, high) = (quantile(resamples, TAIL), quantile(resamples, 1.0 - TAIL));
    if high.is_finite() {
        ((high - low) / (2.0 * Normal::ppf(TAIL, 0.0, 1.0))).powi(2)
    } else {
        high
    }
}

impl Estimate {
    /// Whether both have enough runs for an interval.
    pub(super) fn can_meet(&self, other: &Self) -> bool {
        self.variances.and(other.variances).is_some()
    }
}

impl Interval {
    /// Holds `b` less `a` but for a chance of `risk`. Each end takes the runs at the bounds that
    /// push it outward.
    pub fn between(a: &Estimate, b: &Estimate, risk: f64) -> Option<Self> {
        let ([a_low, a_high], [b_low, b_high]) = (a.variances?, b.variances?);
        let margin = |of_a: f64, of_b: f64| {
            let variance = of_a + of_b;
            if variance == 0.0 || variance.is_infinite() {
                return variance;
            }
            let shares = of_a.powi(2) / (a.units - 1.0) + of_b.powi(2) / (b.units - 1.0);
            // Rounding can leave it just short of one.
            let freedom = (variance.powi(2) / shares).max(1.0);
            StudentsT::ppf(1.0 - risk / 2.0, freedom) * variance.sqrt()
        };
        Some(Self {
            lower: b.at_least - a.at_most - margin(a_high, b_low),
            upper: b.at_most - a.at_least + margin(a_low, b_high),
        })
    }
}
