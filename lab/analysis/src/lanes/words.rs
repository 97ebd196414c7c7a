//! Names and times, short enough for a label.

use lab_model::{NodeName, Span};

/// In the unit and with the digits that suit its size.
pub(crate) fn readable(span: Span) -> String {
    match span.as_millis() {
        millis if millis.abs() < 1.0 => format!("{span:.3}"),
        millis if millis.abs() < 1e3 => span.to_string(),
        millis => format!("{:.3} s", millis / 1e3),
    }
}

/// Takes off some nodes' names the words that all begin with, which are their cluster's name.
pub(crate) struct ShortNodes<'a>(&'a str);

impl<'a> ShortNodes<'a> {
    pub(crate) fn new(mut all: impl Iterator<Item = &'a NodeName> + Clone) -> Self {
        let first = all.next().map_or("", NodeName::as_str);
        let mut beginnings = first.rmatch_indices('-').map(|(dash, _)| &first[..=dash]);
        let shared = beginnings.find(|words| all.clone().all(|it| it.as_str().starts_with(words)));
        Self(shared.filter(|_| all.any(|it| it.as_str() != first)).unwrap_or_default())
    }

    pub(crate) fn of<'n>(&self, node: &'n NodeName) -> &'n str {
        node.as_str().strip_prefix(self.0).unwrap_or(node.as_str())
    }
}

/// What follows a name's last dash, if that tells it from all the others.
pub(super) fn ending<'n, 'o>(name: &'n str, all: impl Iterator<Item = &'o str>) -> &'n str {
    let last = name.rsplit('-').next().filter(|it| !it.is_empty()).unwrap_or(name);
    let mut others = all.filter(|it| *it != name);
    if others.any(|it| it.ends_with(last)) { name } else { last }
}

/// What a list lost and gained, such as `drops a, b; adds c`.
pub(super) fn change<T: PartialEq>(
    before: &[T],
    after: &[T],
    name: impl Fn(&T) -> String,
) -> Option<String> {
    let part = |word, these: &[T], those: &[T]| {
        let names: Vec<_> = these.iter().filter(|it| !those.contains(it)).map(&name).collect();
        (!names.is_empty()).then(|| format!("{word} {}", names.join(", ")))
    };
    let parts: Vec<_> =
        part("drops", before, after).into_iter().chain(part("adds", after, before)).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}
