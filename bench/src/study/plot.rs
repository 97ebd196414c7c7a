//! A panel for each mode, with a dot for each value and a line through the medians.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use crate::figure::Samples;

/// Values by mode, series and number of Services.
pub(super) type Points = BTreeMap<(String, String, u16), Vec<f64>>;

/// Okabe and Ito's, as in the report. The series also stand side by side in the legend's order.
const HUES: [&str; 3] = ["#0072b2", "#d55e00", "#009e73"];
const PANEL: [f64; 2] = [330.0, 250.0];
const LEFT: f64 = 56.0;
const TOP: f64 = 84.0;
const GAP: f64 = 24.0;

struct Axes<'a> {
    series: Vec<&'a String>,
    sizes: Vec<u16>,
    /// The distance between two lines of the grid, and how many there are above zero.
    grid: (f64, u16),
}

pub(super) fn svg(title: &str, points: &Points) -> String {
    let modes = BTreeSet::from_iter(points.keys().map(|it| &it.0));
    let most = points.values().flatten().copied().fold(1.0, f64::max);
    let steps = [1.0, 2.0, 5.0, 10.0].map(|it| it * 10_f64.powf((most / 8.0).log10().floor()));
    let step = steps.into_iter().find(|it| most / it <= 8.0).unwrap_or(most);
    let axes = Axes {
        series: Vec::from_iter(BTreeSet::from_iter(points.keys().map(|it| &it.1))),
        sizes: Vec::from_iter(BTreeSet::from_iter(points.keys().map(|it| it.2))),
        grid: (step, (most / step).ceil() as u16),
    };
    let (width, height) = (LEFT + modes.len() as f64 * (PANEL[0] + GAP), TOP + PANEL[1] + 32.0);
    let image = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" font-size="13" {
            rect width="100%" height="100%" fill="white" {}
            text x="12" y="22" font-weight="bold" { (title) }
            @for (index, (name, hue)) in axes.series.iter().zip(HUES.iter().cycle()).enumerate() {
                text x=(12 + 210 * index) y="46" fill=(hue) { "● " (name) }
            }
            @for line in 0..=axes.grid.1 {
                @let value = f64::from(line) * step;
                text x=(LEFT - 8.0) y=(TOP + axes.y(value) + 4.0) text-anchor="end" { (value) }
            }
            @for (index, mode) in modes.into_iter().enumerate() {
                g transform={ "translate(" (LEFT + index as f64 * (PANEL[0] + GAP)) " " (TOP) ")" } {
                    (axes.panel(mode, points))
                }
            }
        }
    };
    image.into_string() + "\n"
}

impl Axes<'_> {
    fn x(&self, column: usize) -> f64 {
        (PANEL[0] * (column as f64 + 0.5) / self.sizes.len() as f64).round()
    }

    fn y(&self, value: f64) -> f64 {
        (PANEL[1] * (1.0 - value / (self.grid.0 * f64::from(self.grid.1)))).round()
    }

    fn panel(&self, mode: &str, points: &Points) -> Markup {
        html! {
            text x=(PANEL[0] / 2.0) y="-10" text-anchor="middle" font-weight="bold" { (mode) }
            @for line in 0..=self.grid.1 {
                path d={ "M0 " (self.y(f64::from(line) * self.grid.0)) "h" (PANEL[0]) } stroke="#dde1e7" {}
            }
            @for (column, size) in self.sizes.iter().enumerate() {
                text x=(self.x(column)) y=(PANEL[1] + 20.0) text-anchor="middle" { (size) " Services" }
            }
            @for (index, (name, hue)) in self.series.iter().zip(HUES.iter().cycle()).enumerate() {
                @let shift = 16.0 * (index as f64 - (self.series.len() - 1) as f64 / 2.0);
                @let columns = Vec::from_iter(self.sizes.iter().enumerate().filter_map(|(column, size)| {
                    Some((self.x(column) + shift, points.get(&(mode.into(), name.to_string(), *size))?))
                }));
                @for (x, values) in &columns {
                    @for value in *values {
                        circle cx=(x) cy=(self.y(*value)) r="3" fill=(hue) opacity="0.4" {}
                    }
                }
                polyline fill="none" stroke=(hue) stroke-width="2" points={
                    @for (x, values) in &columns {
                        (x) "," (self.y(Samples::of(values.to_vec()).median())) " "
                    }
                } {}
            }
        }
    }
}
