//! All that differs between judging our records and the reference lab's.

use lab_model::{Span, Stamp};

use crate::band::Band;

/// Fewer counted runs than this cannot make one of our cells hold.
pub const RUNS_TO_HOLD: usize = 3;

/// How a record is judged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// The tolerance at both ends of a band.
    pub(super) tolerance: Span,
    /// How much later a node's change may be seen than it happened.
    pub(super) poll: Span,
    pub(super) runs_to_hold: usize,
    pub(super) basis: Basis,
}

/// What a record has to go by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Basis {
    /// Stamps are intervals and each connection's backend is known. A run must prove that it hit
    /// and that it was observed for long enough, and a change that did not come is censored.
    Evidence,
    /// A change is when a poll saw it, a request is when it began, and times are whole
    /// milliseconds. The record says which runs are void, and a change that did not come fails.
    Polls {
        /// How long a client may take to reach a given replica.
        slack: Span,
    },
}

impl Rules {
    pub(crate) const NATIVE: Self = Self {
        tolerance: Span(0),
        poll: Span(0),
        runs_to_hold: RUNS_TO_HOLD,
        basis: Basis::Evidence,
    };

    pub(crate) const REFERENCE: Self = Self {
        tolerance: Span::millis(100),
        poll: Span::millis(50),
        runs_to_hold: 1,
        basis: Basis::Polls { slack: Span::millis(250) },
    };

    pub(super) fn has_evidence(&self) -> bool {
        self.basis == Basis::Evidence
    }

    /// The time for which a request counts.
    pub(super) fn place(&self, request: Stamp) -> Stamp {
        if self.has_evidence() { request } else { Stamp { latest: request.earliest, ..request } }
    }

    /// How long after `from` a change came, at least and at most.
    pub(super) fn elapsed(&self, from: Stamp, change: Stamp) -> Band {
        let longest = change.latest - from.earliest;
        if self.has_evidence() {
            return Band::new(change.earliest - from.latest, longest);
        }
        let Span(milli) = Span::millis(1);
        let whole = longest.0.saturating_add(milli / 2).div_euclid(milli);
        Band::exactly(Span(whole.saturating_mul(milli)))
    }
}
