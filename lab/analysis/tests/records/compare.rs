//! The comparison on real records, and its intervals on simulated runs whose truth is known.

use lab_analysis::compare::{
    Comparison, Finding, GateResult, Row, Side,
    statistics::{Bounds, Interval, Sample, Statistic},
};
use lab_analysis::judge::{Decision, Verdict};
use lab_model::{
    Span,
    event::{Body, NodeEvent},
};

use crate::{Record, shift};

/// Enough to tell 95% from 90%, unless `SIMULATIONS` in the environment asks for more.
fn simulations() -> usize {
    std::env::var("SIMULATIONS").map_or(200, |it| it.parse().unwrap())
}

fn normal(random: &mut fastrand::Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

fn compared(a: &Record, b: &Record, tolerance: f64) -> Comparison {
    Comparison::new(Side::of(&a.verdict()), Side::of(&b.verdict()), tolerance)
}

fn evaluate_gate(a: &Verdict, b: &Verdict) -> GateResult {
    Comparison::new(Side::of(a), Side::of(b), 0.0).gate.result
}

/// The graceful deletion's verdict, with one run for each of `failure_counts`.
fn build_verdict(failure_counts: &[usize]) -> Verdict {
    let mut verdict = graceful().verdict();
    verdict.runs.truncate(failure_counts.len());
    verdict.runs.iter_mut().zip(failure_counts).for_each(|(run, &count)| run.failures = count);
    verdict
}

fn drop_rows(comparison: &Comparison) -> Vec<&Row> {
    comparison.rows.iter().filter(|row| row.measure.contains("dropped by")).collect()
}

fn graceful() -> Record {
    Record::open("graceful-deletion")
}

#[test]
fn a_record_has_no_clear_difference_from_itself() {
    for record in [graceful(), Record::open("blackhole")] {
        let same = compared(&record, &record, 0.0);
        assert!(same.rows.len() > 1 && same.gate.result == GateResult::Pass, "{same}");
        assert!(same.rows.iter().all(|row| row.finding == Finding::NoClearDifference), "{same}");
    }
}

#[test]
fn a_slower_node_is_a_regression_unless_it_is_tolerated() {
    let slower = graceful().with(|event| {
        if let Body::Node { what: NodeEvent::Commit { .. }, .. } = event.body {
            shift(event, Span::millis(500));
        }
    });
    let comparison = compared(&graceful(), &slower, 0.0);
    let [row] = drop_rows(&comparison)[..] else { panic!("{comparison}") };
    let Interval { lower, upper } = row.interval.unwrap();
    assert!(row.regression && lower < 500.0 && 500.0 < upper, "{comparison}");
    assert_eq!(compared(&graceful(), &slower, 10.0).gate.result, GateResult::Pass);
    let back = compared(&slower, &graceful(), 0.0);
    assert!(
        drop_rows(&back)[0].finding == Finding::Lower && back.gate.result == GateResult::Pass,
        "{back}"
    );
}

#[test]
fn a_drop_that_never_came_is_a_regression_with_no_upper_end() {
    let never = graceful().without_commits();
    let comparison = compared(&graceful(), &never, 0.0);
    let row = drop_rows(&comparison)[0];
    assert!(row.regression && row.interval.unwrap().upper.is_infinite(), "{comparison}");
    assert_eq!(drop_rows(&compared(&never, &never, 0.0))[0].finding, Finding::NoClearDifference);
    let measured = Verdict { decision: Decision::Measured, ..never.verdict() };
    assert_eq!(evaluate_gate(&measured, &measured), GateResult::Undecided);
}

#[test]
fn any_failure_is_a_regression_if_baseline_has_none() {
    let baseline = build_verdict(&[0, 0, 0]);
    for failure_counts in [&[0, 0, 1][..], &[0, 0, 5000], &[1]] {
        let candidate = Side::of(&build_verdict(failure_counts));
        let comparison = Comparison::new(Side::of(&baseline), candidate, 10.0);
        assert_eq!(comparison.gate.result, GateResult::Regression, "{comparison}");
        assert!(comparison.rows[0].regression, "{comparison}");
    }
}

#[test]
fn large_increase_with_wide_interval_is_undecided() {
    let baseline = build_verdict(&[5, 6, 3]);
    assert_eq!(evaluate_gate(&baseline, &build_verdict(&[5, 900, 3000])), GateResult::Undecided);
    assert_eq!(evaluate_gate(&baseline, &build_verdict(&[5, 9, 4])), GateResult::Pass);
}

#[test]
fn failures_in_a_void_run_are_undecided_if_baseline_has_none() {
    let mut candidate = graceful();
    let mut void_run = Record::open("abrupt-deletion").runs.swap_remove(0);
    void_run.events.retain(|event| !matches!(event.body, Body::Node { .. }));
    candidate.runs.insert(0, void_run);
    let comparison = compared(&graceful(), &candidate, 0.0);
    assert!(comparison.b.void_failures > 0 && comparison.b.failures == 0, "{comparison}");
    assert_eq!(comparison.gate.result, GateResult::Undecided, "{comparison}");
}

#[test]
fn gate_accounts_for_both_decisions() {
    use Decision::{Extend, Fails, Holds, Measured, Void};
    let verdict = graceful().verdict();
    for (a, b, expected) in [
        (Holds, Fails, GateResult::Regression),
        (Measured, Fails, GateResult::Regression),
        (Holds, Extend, GateResult::Undecided),
        (Holds, Void, GateResult::Undecided),
        (Void, Holds, GateResult::Undecided),
        (Fails, Holds, GateResult::Pass),
        (Fails, Fails, GateResult::Pass),
    ] {
        let verdicts = [a, b].map(|decision| Verdict { decision, ..verdict.clone() });
        assert_eq!(evaluate_gate(&verdicts[0], &verdicts[1]), expected, "{a} to {b}");
    }
}

#[test]
fn gated_measure_on_one_side_only_is_undecided() {
    let (complete, mut partial) = (graceful().verdict(), graceful().verdict());
    partial.runs.iter_mut().for_each(|run| run.times.retain(|time| time.node.is_none()));
    assert_eq!(evaluate_gate(&complete, &partial), GateResult::Undecided);
    assert_eq!(evaluate_gate(&partial, &complete), GateResult::Undecided);
}

#[test]
fn a_quantile_is_given_only_with_enough_runs() {
    use Statistic::{Mean, Median, P90, P99};
    let verdict = graceful().verdict();
    let with_runs = |count| {
        let mut verdict = verdict.clone();
        verdict.runs = verdict.runs.iter().cycle().take(count).cloned().collect();
        Comparison::new(Side::of(&verdict), Side::of(&verdict), 0.0)
    };
    let given =
        |count| drop_rows(&with_runs(count)).iter().map(|it| it.statistic).collect::<Vec<_>>();
    assert_eq!([given(5), given(6), given(35)], [[Mean], [Median], [Median]]);
    assert_eq!(given(36), [Median, P90]);
    assert_eq!(P99.runs_needed(), 368);
    let two = with_runs(2);
    assert_eq!(two.gate.result, GateResult::Undecided);
    assert!(two.rows.iter().all(|row| row.finding == Finding::TooFewRuns));
}

/// A way in which runs come about.
#[derive(Clone, Copy, Debug)]
struct World {
    environments: u32,
    runs_in_each: u32,
    /// How much environments differ, beside runs that differ by 1.
    between: f64,
    /// From a normal deviate to a run's value.
    shape: fn(f64) -> f64,
}

/// Skewed, as propagation is.
fn times(deviate: f64) -> f64 {
    100.0 * (0.4 * deviate).exp()
}

/// Mostly none or one second of backoff, as gRPC's failures are.
fn bursts(deviate: f64) -> f64 {
    50.0 * (deviate + 1.0).floor().max(0.0)
}

impl World {
    fn sample(self, random: &mut fastrand::Rng, added: f64, pooled: bool) -> Sample {
        let mut sample = Sample::default();
        for environment in 0..self.environments {
            let own = self.between * normal(random);
            for _ in 0..self.runs_in_each {
                let value = (self.shape)(own + normal(random)) + added;
                sample.add(if pooled { 0 } else { environment }, Bounds::exactly(value));
            }
        }
        sample
    }

    /// How often the interval held a true difference of 100, and how often it showed it. A shift
    /// leaves the width alone, so one less the first is also the rate of false alarms.
    fn simulate(self, statistic: Statistic, pooled: bool) -> [f64; 2] {
        let trials = simulations();
        let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0, 0]);
        for _ in 0..trials {
            let [a, b] = [0.0, 100.0]
                .map(|it| self.sample(&mut random, it, pooled).estimate(statistic).unwrap());
            let Interval { lower, upper } = Interval::between(&a, &b, 0.05).unwrap();
            counts[0] += u32::from(lower <= 100.0 && 100.0 <= upper);
            counts[1] += u32::from(lower > 0.0);
        }
        let shares = counts.map(|count| f64::from(count) / trials as f64);
        let Self { environments, runs_in_each, between, .. } = self;
        println!(
            "{statistic} of {environments} x {runs_in_each}, {between} between, pooled {pooled}: {shares:?}"
        );
        shares
    }
}

#[test]
fn the_intervals_hold_the_truth_and_still_show_a_doubling() {
    use Statistic::{Mean, Median, P90};
    for (statistic, environments, runs_in_each, between, shape, power) in [
        (Mean, 1, 3, 0.0, times as fn(f64) -> f64, 0.3),
        (Mean, 1, 11, 0.0, bursts, 0.9),
        (Mean, 3, 4, 1.0, bursts, 0.15),
        (Median, 1, 6, 0.0, times, 0.6),
        (Median, 1, 11, 0.0, times, 0.9),
        // Two environments can show next to nothing.
        (Median, 2, 6, 1.0, times, 0.0),
        (Median, 3, 4, 1.0, times, 0.15),
        (Median, 6, 2, 1.0, times, 0.5),
        (P90, 1, 36, 0.0, times, 0.7),
    ] {
        let world = World { environments, runs_in_each, between, shape };
        let [held, shown] = world.simulate(statistic, false);
        assert!(held >= 0.92 && shown >= power, "{statistic} in {world:?}: {held}, {shown}");
    }
}

#[test]
fn they_would_not_if_the_runs_of_all_environments_were_pooled() {
    let world = World { environments: 3, runs_in_each: 4, between: 1.0, shape: times };
    assert!(world.simulate(Statistic::Median, true)[0] < 0.9);
}

#[test]
fn the_gate_seldom_stops_what_has_not_changed() {
    let (real, mut random) = (graceful().verdict(), fastrand::Rng::with_seed(1));
    let mut simulate_verdict = |count_failures: fn(f64) -> f64| {
        let mut verdict = real.clone();
        for run in &mut verdict.runs {
            run.failures = count_failures(normal(&mut random)) as usize;
            run.times.retain(|time| time.node.is_some());
            for time in &mut run.times {
                time.earliest_ns = Span::millis(times(normal(&mut random)) as i64);
                time.latest_ns = Some(time.earliest_ns);
            }
        }
        verdict
    };
    // If half of all runs have no failure, 11% of pairs have failures in B and none in A.
    for (name, count_failures, max_shares) in [
        ("no failures", (|_| 0.0) as fn(f64) -> f64, [0.05, 0.05]),
        ("failures in every run", times, [0.05, 0.08]),
        ("bursts", bursts, [0.2, 0.25]),
    ] {
        let results = Vec::from_iter((0..simulations()).map(|_| {
            evaluate_gate(&simulate_verdict(count_failures), &simulate_verdict(count_failures))
        }));
        let shares = [GateResult::Regression, GateResult::Undecided].map(|expected| {
            results.iter().filter(|result| **result == expected).count() as f64
                / results.len() as f64
        });
        println!("{name}: regression and undecided in {shares:?}");
        assert!(shares[0] <= max_shares[0] && shares[1] <= max_shares[1], "{name}: {shares:?}");
    }
}
