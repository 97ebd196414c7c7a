//! A measured quantity, beside its peer's and its target.

use std::fmt;

/// The values of several rounds.
#[derive(Clone, Debug)]
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    /// The value below which this share of them lies. Of no values it is NaN, which meets no target.
    pub(crate) fn quantile(&self, share: f64) -> f64 {
        let place = share * self.0.len().saturating_sub(1) as f64;
        let at = |place: f64| self.0.get(place as usize).copied().unwrap_or(f64::NAN);
        at(place.floor()).midpoint(at(place.ceil()))
    }

    pub(crate) fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|it| three_digits(self.quantile(it)));
        if least == most { f.write_str(&median) } else { write!(f, "{median} ({least} to {most})") }
    }
}

fn three_digits(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals as usize)
}

/// What the median of a figure should be.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// No more than this, in the figure's unit.
    AtMost(f64),
    /// The peer's figure is at least this many times as large.
    TimesLess(f64),
    /// It is 0 in every round, not only at the median.
    Never,
}

/// A quantity of which less is better.
pub(crate) struct Figure {
    what: String,
    label: &'static str,
    lab: Vec<f64>,
    peer: Option<(String, Vec<f64>)>,
    targets: Vec<Target>,
}

impl Figure {
    /// `what` ends with the unit. There is a value for each round.
    pub(crate) fn new(what: impl Into<String>, lab: impl IntoIterator<Item = f64>) -> Self {
        Self::of("lab", what, lab)
    }

    /// The same, for values that go by another name.
    pub(crate) fn of(
        label: &'static str,
        what: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        let (what, lab) = (what.into(), Vec::from_iter(values));
        Self { what, label, lab, peer: None, targets: Vec::new() }
    }

    /// The peer's values, for the same rounds in the same order.
    pub(crate) fn beside(self, peer: impl Into<String>, of: impl IntoIterator<Item = f64>) -> Self {
        Self { peer: Some((peer.into(), Vec::from_iter(of))), ..self }
    }

    pub(crate) fn target(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }

    pub(crate) fn is_missed(&self) -> bool {
        !self.targets.iter().all(|&target| self.meets(target))
    }

    fn meets(&self, target: Target) -> bool {
        match target {
            Target::AtMost(most) => Samples::of(self.lab.clone()).median() <= most,
            Target::TimesLess(times) => self.ratios().median() >= times,
            Target::Never => Samples::of(self.lab.clone()).quantile(1.0) == 0.0,
        }
    }

    /// Round by round, so that what slows the machine for a while slows both sides.
    fn ratios(&self) -> Samples {
        let peer = self.peer.iter().flat_map(|(_, values)| values);
        Samples::of(peer.zip(&self.lab).map(|(peer, lab)| peer / lab))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  {}\n    {}: {}", self.what, self.label, Samples::of(self.lab.clone()))?;
        if let Some((peer, values)) = &self.peer {
            write!(f, "\n    {peer}: {}", Samples::of(values.clone()))?;
            if self.ratios().quantile(1.0).is_finite() {
                write!(f, "\n    ratio: {}", self.ratios())?;
            }
        }
        self.targets.iter().try_for_each(|&target| {
            let verdict = if self.meets(target) { "met" } else { "MISSED" };
            match target {
                Target::AtMost(most) => write!(f, "\n    at most {most}: {verdict}"),
                Target::TimesLess(times) => write!(f, "\n    a ratio of {times}: {verdict}"),
                Target::Never => write!(f, "\n    none in any round: {verdict}"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_taken_round_by_round() {
        let figure = Figure::new("ms", [1.0, 10.0, 4.0]).beside("peer", [3.0, 20.0, 40.0]);
        let figure = figure.target(Target::TimesLess(3.0));
        assert!(figure.to_string().contains("ratio: 3 (2 to 10)") && !figure.is_missed());
        assert!(figure.target(Target::TimesLess(3.1)).is_missed());
    }

    #[test]
    fn nothing_measured_meets_no_target() {
        assert!(Figure::new("ms", []).target(Target::AtMost(1.0)).is_missed());
        assert!(Figure::new("ms", [1.0]).target(Target::TimesLess(1.0)).is_missed());
    }
}
