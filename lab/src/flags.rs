//! Kinds of value that several commands' flags take.

use lab_model::Period;

pub(crate) fn some_time(text: &str) -> Result<Period, String> {
    let time = text.parse::<Period>().map_err(|error| error.to_string())?;
    if time == Period::default() { Err("that is no time at all".into()) } else { Ok(time) }
}

/// As a share of one. The sign is required, since `0.5` could mean half, or half a percent.
pub(crate) fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
    let percent = percent.filter(|it| it.is_finite() && *it >= 0.0);
    percent.map(|it| it / 100.0).ok_or("write a percentage, such as 10%")
}
