//! Moving an event to the runner's clock.

use super::ClockEstimate;
use crate::{
    Stamp,
    event::{Attempt, Body, Event, PodEvent},
    fault::Gate,
};

impl ClockEstimate {
    /// Moves an event's stamp and every instant in it to the runner's clock, each as a bound.
    pub fn translate(&self, Event { stamp, body }: &mut Event) {
        *stamp = self.stamp(*stamp);
        let bounds = |from, to| self.stamp(Stamp::between(from, to, stamp.source));
        match body {
            Body::Request(request) => {
                let shared = request.shared.as_mut().map(|it| &mut it.began);
                let of_first_attempt = request.first_attempt.as_deref_mut().into_iter().flat_map(
                    |Attempt { shared, ended, .. }| {
                        shared.as_mut().map(|it| &mut it.began).into_iter().chain([ended])
                    },
                );
                for instant in shared.into_iter().chain(of_first_attempt).chain([&mut request.due])
                {
                    *instant = bounds(*instant, *instant).earliest;
                }
            }
            Body::Pod { what: PodEvent::GateSet(gate), .. } => {
                let Stamp { earliest, latest, .. } = bounds(gate.start, gate.end);
                *gate = Gate { start: earliest, end: latest };
            }
            _ => {}
        }
    }
}
