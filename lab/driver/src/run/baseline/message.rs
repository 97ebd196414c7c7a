//! What the user is told about a service that fails without a trigger.

use lab_analysis::{Cell, Scene};
use lab_model::{Period, event::Outcome};

use super::sample::Sample;

/// The upper limit of `clients.every`.
const MAX_INTERVAL: Period = Period::seconds(1);

/// What went wrong, at which rate, and what to change.
pub(super) fn describe_problem(cell: &Cell, scene: &Scene, sample: &Sample) -> String {
    let (groups, request_count) = (sample.group_failures(), sample.0.len());
    if request_count == 0 {
        return "gets no new connections from the client".into();
    }
    let counts = groups.iter().map(|(outcome, count)| format!("{count} {outcome}"));
    let symptom = match sample.count_failures() {
        0 => format!("its latency has risen to {:.0} and keeps rising", sample.get_latencies()[1]),
        failure_count => format!(
            "{failure_count} of {request_count} requests failed ({})",
            Vec::from_iter(counts).join(", ")
        ),
    };
    if let Some(client) = &cell.clients.workload {
        return format!("is failing under the load of {client}, before any trigger: {symptom}");
    }
    let rate = scene.clients.len() as f64 / cell.clients.every.duration().as_secs_f64();
    let hints = [suggest_fix(cell, scene, sample), suggest_lower_rate(cell, sample)];
    format!(
        "is failing at {rate:.0} requests a second, before any trigger: {symptom}{}",
        String::from_iter(hints.into_iter().flatten().map(|hint| format!(". {hint}")))
    )
}

fn suggest_fix(cell: &Cell, scene: &Scene, sample: &Sample) -> Option<String> {
    Some(match sample.group_failures().first()?.0 {
        _ if sample.is_rate_limited() => return None,
        Outcome::Status(400..500) => {
            "`--path`, `--header` and `--accept` set the request and the expected statuses".into()
        }
        Outcome::Error => "`--protocol` sets the protocol of the port".into(),
        Outcome::Refused => format!(
            "The connections went to port {}, where the server must listen on more than 127.0.0.1",
            scene.target_port
        ),
        Outcome::Timeout => format!(
            "If a response normally takes over {}, raise `clients.timeout`",
            cell.clients.timeout
        ),
        _ if sample.has_success() => {
            "A cell with `trigger: { kind: steady }` finds the cause of such failures".into()
        }
        _ => "If it is still starting, raise `server.startTimeout`".into(),
    })
}

/// Aims at half the rate that was served.
fn suggest_lower_rate(cell: &Cell, sample: &Sample) -> Option<String> {
    // A status that every request gets does not depend on the rate, unless it signals overload.
    if let [(Outcome::Status(status), _)] = sample.group_failures()[..]
        && !(sample.has_success() || sample.is_rate_limited() || status == 503)
    {
        return None;
    }
    let factor = (2.0 / (1.0 - sample.get_failure_share())).round().min(10.0);
    let milliseconds = cell.clients.every.span().as_millis() * factor;
    let interval = Period::millis(milliseconds as u64).min(MAX_INTERVAL);
    (interval > cell.clients.every)
        .then(|| format!("To lower the rate, use `--set clients.every={interval}`"))
}
