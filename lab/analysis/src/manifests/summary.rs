//! The part of the declared settings that only the manifests have.

use lab_model::{Period, ServerSettings};
use serde_json::json;

use super::{App, Object, hook, scale::resolve_rolling_limits};
use crate::{DeclaredSettings, ReadinessKind, UpdateStrategy};

impl App {
    /// `from_cell` with what the manifests declare, as changed by `server`.
    pub(crate) fn complete_settings(
        &self,
        from_cell: DeclaredSettings,
        server: &ServerSettings,
    ) -> DeclaredSettings {
        let container = self.container();
        let changed_hook = hook::with_sleep(container, server.pre_stop.duration().as_secs())
            .filter(|_| server.pre_stop != self.settings.pre_stop)
            .map(|hook| json!({ "lifecycle": { "preStop": hook } }));
        // A cell's grace period is from 1 s to an hour, but the pod runs with the one that was written.
        let written_grace = (self.server.pod()["terminationGracePeriodSeconds"].as_u64())
            .filter(|_| server.grace == self.settings.grace)
            .map(|seconds| Period::seconds(seconds).min(Period::MAX));
        let has_written_replicas =
            server.replicas == self.settings.replicas && self.server.kind() != "DaemonSet";
        let replicas =
            if has_written_replicas { self.declared_replicas } else { from_cell.replicas };
        DeclaredSettings {
            hook: hook::parse_hook(changed_hook.as_ref().unwrap_or(container)),
            grace: written_grace.unwrap_or(server.grace),
            readiness: match &container["readinessProbe"] {
                probe if !probe.is_object() => ReadinessKind::Absent,
                probe if probe["tcpSocket"].is_object() => ReadinessKind::Tcp,
                _ => ReadinessKind::Application,
            },
            replicas,
            strategy: resolve_strategy(&self.server, replicas),
            has_disruption_budget: self.list_disruption_budgets().next().is_some(),
            publishes_not_ready_addresses: self.service.spec()["publishNotReadyAddresses"] == true,
            ..from_cell
        }
    }
}

fn resolve_strategy(workload: &Object, replicas: u32) -> UpdateStrategy {
    let strategy = &workload.spec()["strategy"];
    if workload.kind() != "Deployment" {
        return UpdateStrategy::InPlace;
    }
    if strategy["type"] == "Recreate" {
        return UpdateStrategy::Recreate;
    }
    let limits = resolve_rolling_limits(&strategy["rollingUpdate"], replicas.into());
    limits.map_or(UpdateStrategy::Unknown, |(_, unavailable)| UpdateStrategy::Rolling {
        max_unavailable: unavailable as u32,
    })
}
