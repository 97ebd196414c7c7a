//! Counts in human-readable output.

/// With commas between the thousands.
pub(crate) fn format_number(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Such as `1 run` or `1,200 runs`.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", format_number(count), if count == 1 { "" } else { "s" })
}
