//! Checking one run against a prediction. Each kind is written once, for both sets of rules.

mod edges;
mod ends;
mod failures;
mod replicas;
mod window;

use lab_model::{Instant, NodeName, PodName, Span, Stamp};

use super::{Terms, findings::Failure, rules::Rules};
use crate::{
    Timeline,
    band::{Band, in_seconds},
    expect::Moment,
    predict::Prediction,
};

/// What one run says of the prediction. Each note is the first of its kind.
#[derive(Debug, Default)]
pub(super) struct Check {
    pub(super) value: Option<f64>,
    pub(super) contradiction: Option<String>,
    /// The mechanism was right, but a band was too short.
    pub(super) tail: Option<String>,
    pub(super) censored: Option<String>,
    pub(super) predicted: Vec<Predicted>,
}

/// The time that the prediction gives something in one run, counted from the trigger.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Predicted {
    pub(crate) what: String,
    pub(crate) from: Span,
    /// `None` if it has no end.
    pub(crate) to: Option<Span>,
}

/// A run, while it is being checked.
pub(super) struct Checker<'t, 'a> {
    timeline: &'t Timeline<'a>,
    failures: &'t [Failure<'t, 'a>],
    rules: Rules,
    /// How many connections a client keeps.
    connections: usize,
    has_mixed_traffic: bool,
    check: Check,
}

/// The check cannot go on, and has noted why.
struct Missing;

type Checked = Result<(), Missing>;

impl<'t, 'a> Checker<'t, 'a> {
    pub(super) fn new(
        timeline: &'t Timeline<'a>,
        failures: &'t [Failure<'t, 'a>],
        &Terms { rules, connections, has_mixed_traffic, .. }: &Terms,
    ) -> Self {
        Self { timeline, failures, rules, connections, has_mixed_traffic, check: Check::default() }
    }

    pub(super) fn against(mut self, prediction: &Prediction) -> Check {
        let checked = match *prediction {
            Prediction::Events(ref allowed) => self.events(allowed),
            Prediction::None(ref outcomes) => self.none(outcomes),
            Prediction::Measured => {
                self.count(self.failures.len());
                Ok(())
            }
            Prediction::Window(ref window) => self.window(window),
            Prediction::Removal(band) => self.removal(band),
            Prediction::Leaves(band) => self.leaves(band),
            Prediction::Restarts(Some(band)) => self.restarts(band),
            Prediction::Restarts(None) => self.never_restarts(),
            Prediction::Stays => self.stays(),
            Prediction::Stalls => self.stalls(),
            Prediction::Ends(from, Some(band)) => self.ends(from, band),
            Prediction::Ends(from, None) => self.never_ends(from),
        };
        Check { value: checked.ok().and(self.check.value), ..self.check }
    }

    fn count(&mut self, count: usize) {
        self.check.value = Some(count as f64);
    }

    fn predict(&mut self, what: &str, from: Instant, to: Option<Instant>) {
        let trigger = self.timeline.trigger();
        let (from, to) = (from - trigger, to.map(|it| it - trigger));
        self.check.predicted.push(Predicted { what: what.into(), from, to });
    }

    fn contradict(&mut self, why: String) {
        self.check.contradiction.get_or_insert(why);
    }

    /// Notes that something never came, though nothing says by when it had to.
    fn lacks(&mut self, what: &str) -> Missing {
        let note = format!("the run ended without {what}");
        let Check { censored, contradiction, .. } = &mut self.check;
        if self.rules.has_evidence() { censored } else { contradiction }.get_or_insert(note);
        Missing
    }

    /// Notes that the run cannot be what the prediction is about.
    fn misfit(&mut self, why: &str) -> Missing {
        self.contradict(why.into());
        Missing
    }

    fn moment(&mut self, moment: Moment, pod: Option<&PodName>) -> Result<Stamp, Missing> {
        self.timeline.moment(moment, pod).ok_or_else(|| match (moment, pod) {
            (Moment::Deletion | Moment::Intake, Some(pod)) => {
                self.lacks(&format!("{moment} of {pod}"))
            }
            _ => self.misfit(&format!("the prediction counts from {moment}, and the run has none")),
        })
    }

    /// Checks that a change came in its band, and gives its time in seconds.
    fn timed(&mut self, what: &str, from: Stamp, change: Option<Stamp>, band: Band) -> Option<f64> {
        let allowed = band.widened(self.rules.tolerance);
        self.predict(what, from.earliest + allowed.lo, Some(from.latest + allowed.hi));
        let Some(change) = change else {
            self.lacks(what);
            let waited = self.timeline.observed.end - from.latest;
            if waited > band.hi {
                self.contradict(format!(
                    "{what} had not come after {waited}, and was due in {band}"
                ));
            }
            return None;
        };
        let elapsed = self.rules.elapsed(from, change);
        if !elapsed.overlaps(allowed) {
            self.contradict(format!("{what} came after {}, outside {band}", elapsed.hi));
        }
        Some(in_seconds(elapsed.hi))
    }

    /// Notes a run that ended before it could show what comes `after` a window.
    fn require_observed(&mut self, after: Instant) {
        let short = after - self.timeline.observed.end;
        if self.rules.has_evidence() && short.0 >= 0 {
            self.check
                .censored
                .get_or_insert(format!("the run ended {short} before its window did"));
        }
    }
}

/// When a node dropped a replica whose leaving began at `origin`.
pub(super) fn node_drop(
    timeline: &Timeline<'_>,
    rules: Rules,
    node: &NodeName,
    (pod, origin): (&PodName, Stamp),
) -> Option<Stamp> {
    // The kernel may see a commit before the runner sees the deletion that caused it.
    let since = timeline.fault().filter(|_| rules.has_evidence()).unwrap_or(origin);
    timeline.dropped(node, pod, since.earliest)
}
