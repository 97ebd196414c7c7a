//! Scaling rollout strategies and disruption budgets to a run with fewer replicas than production.

use serde_json::{Value, json};

use super::object::slot;

/// The number of pods in production and in the run.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub(super) declared: u64,
    pub(super) actual: u64,
}

#[derive(Clone, Copy)]
enum Rounding {
    Down,
    Up,
}

impl Scale {
    /// Rewrites the strategy in the `spec` of a Deployment or StatefulSet.
    pub(super) fn fit_strategy(self, kind: &str, spec: &mut Value) {
        if !self.is_reduced() {
            return;
        }
        if kind == "StatefulSet" {
            if let Some(limit) = spec.pointer_mut("/updateStrategy/rollingUpdate/maxUnavailable")
                && let Some(count) = resolve_count(limit, self.declared, Rounding::Up)
            {
                *limit = self.scale_unavailable(count).max(1).into();
            }
        } else if spec["strategy"]["type"] != "Recreate" {
            let limits = slot(spec, &["strategy", "rollingUpdate"]);
            let Some((surge, unavailable)) = resolve_rolling_limits(limits, self.declared) else {
                return;
            };
            let surge = self.scale_count(surge);
            // Kubernetes rejects a strategy in which both are 0.
            let unavailable = self.scale_unavailable(unavailable).max((surge == 0).into());
            *limits = json!({ "maxSurge": surge, "maxUnavailable": unavailable });
        }
    }

    /// Rewrites the `spec` of a PodDisruptionBudget.
    pub(super) fn fit_budget(self, spec: &mut Value) {
        if !self.is_reduced() {
            return;
        }
        // A budget that allows an eviction in production must allow one in the run.
        let scale = |count: u64| self.scale_unavailable(count).max(count.min(1));
        if let Some(count) = resolve_count(&spec["maxUnavailable"], self.declared, Rounding::Up) {
            spec["maxUnavailable"] = scale(count).into();
        } else if let Some(count) =
            resolve_count(&spec["minAvailable"], self.declared, Rounding::Up)
        {
            spec["minAvailable"] = (self.actual - scale(self.declared - count)).into();
        }
    }

    fn is_reduced(self) -> bool {
        (1..self.declared).contains(&self.actual)
    }

    /// Rounds up, so that the run disrupts at least the same share of pods as production.
    fn scale_count(self, count: u64) -> u64 {
        (count * self.actual).div_ceil(self.declared)
    }

    /// Leaves one pod available if production does.
    fn scale_unavailable(self, count: u64) -> u64 {
        self.scale_count(count).min(self.actual - u64::from(count < self.declared))
    }
}

/// A Deployment's `maxSurge` and `maxUnavailable` as pod counts, as its controller resolves them.
pub(super) fn resolve_rolling_limits(limits: &Value, replica_count: u64) -> Option<(u64, u64)> {
    let resolve = |key, rounding| match &limits[key] {
        Value::Null => resolve_count(&json!("25%"), replica_count, rounding),
        limit => resolve_count(limit, replica_count, rounding),
    };
    let surge = resolve("maxSurge", Rounding::Up)?;
    // Where both are 0, the controller lets one pod be unavailable.
    Some((surge, resolve("maxUnavailable", Rounding::Down)?.max((surge == 0).into())))
}

/// The pod count that a number or percentage means, at most `replica_count`.
fn resolve_count(limit: &Value, replica_count: u64, rounding: Rounding) -> Option<u64> {
    let count = limit.as_u64().or_else(|| {
        let percent: u16 = limit.as_str()?.strip_suffix('%')?.parse().ok()?;
        let hundredths = u64::from(percent) * replica_count;
        Some(match rounding {
            Rounding::Down => hundredths / 100,
            Rounding::Up => hundredths.div_ceil(100),
        })
    });
    count.map(|count| count.min(replica_count))
}
