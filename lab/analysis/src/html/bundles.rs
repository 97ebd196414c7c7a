//! Fitting a run's requests into its share of the file. None is dropped or sampled: those that do
//! not fit singly are counted in bundles of like ones.

use lab_model::Span;
use serde::Serialize;

use super::{
    requests::{Row, Sent, Series},
    words,
};

const MICROSECOND: i64 = 1000;

/// However many runs share the file, each series is cut into at least this many slices.
const MIN_SLICES: usize = 10;

/// A series as the script reads it, with one place in each column for a request or a bundle.
#[derive(Debug, Default, Serialize)]
pub(super) struct Columns {
    kind: Option<Row>,
    ending: String,
    title: String,
    /// In microseconds from the one before. Times are rounded outward.
    starts: Vec<i64>,
    /// Until a request's end, or the beginning of a bundle's last request.
    lengths: Vec<i64>,
    /// The request's number, less that of the one before.
    ids: Vec<i64>,
    counts: Vec<usize>,
    /// Those of the first ones.
    stories: Vec<[String; 2]>,
}

/// Which of a run's requests are drawn singly, and how the others are bundled.
pub(super) struct Fit {
    /// How near to the trigger a plain success must begin.
    served_within: u64,
    /// The same for any other request that has no story.
    others_within: u64,
    slice: Span,
}

impl Fit {
    /// For about `share` single requests, of which failures may take half.
    pub(super) fn new(all: &[Series], length: Span, share: usize) -> Self {
        let distances = |served: bool| -> Vec<_> {
            let series = all.iter().filter(|it| (it.row == Row::Served) == served);
            series.flat_map(|it| &it.sent).map(|it| it.from.0.unsigned_abs()).collect()
        };
        let (served, others) = (distances(true), distances(false));
        let for_others = others.len().min(share.saturating_sub(served.len()).max(share / 2));
        let within = |mut all: Vec<u64>, room: usize| {
            if all.len() <= room { u64::MAX } else { *all.select_nth_unstable(room).1 }
        };
        let slices = (share / 4 / all.len().max(1)).max(MIN_SLICES);
        Self {
            served_within: within(served, share - for_others),
            others_within: within(others, for_others),
            slice: Span((length.0 / slices as i64).max(1)),
        }
    }

    pub(super) fn columns(&self, series: &Series) -> Columns {
        let mut columns = Columns {
            kind: Some(series.row),
            ending: series.ending.clone(),
            title: series.title.clone(),
            stories: series.sent.iter().map_while(|it| it.story.as_deref().cloned()).collect(),
            ..Columns::default()
        };
        let (mut last_start, mut last_id) = (0, 0_u64);
        for bundle in self.bundles(series) {
            let first = &bundle[0];
            let end = if let [_, .., last] = bundle { last.from } else { first.to };
            let start = first.from.0.div_euclid(MICROSECOND);
            columns.starts.push(start - last_start);
            columns
                .lengths
                .push(end.0.saturating_add(MICROSECOND - 1).div_euclid(MICROSECOND) - start);
            columns.ids.push(first.number.wrapping_sub(last_id) as i64);
            columns.counts.push(bundle.len());
            (last_start, last_id) = (start, first.number);
        }
        columns
    }

    /// What was bundled, if anything.
    pub(super) fn note(&self, all: &[Series]) -> Option<String> {
        let bundled = |series: &Series| -> usize {
            self.bundles(series).map(<[_]>::len).filter(|&count| count > 1).sum()
        };
        let count: usize = all.iter().map(bundled).sum();
        let failed: usize = all.iter().filter(|it| it.row == Row::Failed).map(bundled).sum();
        (count > 0).then(|| {
            format!(
                "To keep this file small, {} of this run's {}, {} of them failed, are drawn in \
                 bundles of similar ones that began within {} of each other. Those nearest the \
                 trigger are drawn singly. None is left out, and every count is exact.",
                words::number(count),
                words::count(all.iter().map(|it| it.sent.len()).sum(), "request"),
                words::number(failed),
                words::time(self.slice),
            )
        })
    }

    fn bundles<'s>(&self, series: &'s Series) -> impl Iterator<Item = &'s [Sent]> {
        let within =
            if series.row == Row::Served { self.served_within } else { self.others_within };
        let slice = move |it: &Sent| {
            let is_single = it.story.is_some() || it.from.0.unsigned_abs() < within;
            (!is_single).then(|| it.from.0.div_euclid(self.slice.0))
        };
        series.sent.chunk_by(move |a, b| slice(a).is_some() && slice(a) == slice(b))
    }
}
