//! Whether a cell can run on a cluster whose settings are not the lab's to choose, and as what.

#[cfg(test)]
mod round_trip;

use lab_analysis::Cell;
use lab_model::{ClusterSettings, Placement};

use super::disturbance::Disturbance;
use crate::{deploy::objection_to_manifests, kube_proxy::ProxySettings};

const UNSEALED: &str = "in this cluster its pods and jobs could reach your real databases and queues; \
    `--unsealed` allows that";

/// Why a cell is skipped.
pub(super) type Objection = String;

/// What the API server tells of a cluster, and what the user allows there.
pub(super) struct Terms {
    pub(super) version: String,
    pub(super) nodes: usize,
    /// How many of those can take a replica.
    pub(super) workers: usize,
    pub(super) control_planes: usize,
    pub(super) disturbs_nodes: bool,
    pub(super) is_unsealed: bool,
}

/// What only the agents' pods can tell.
#[derive(Debug)]
pub(super) struct Dataplane {
    pub(super) proxy: Option<ProxySettings>,
    pub(super) are_rules_read: bool,
}

impl Terms {
    /// What can be told before anything is put into the cluster.
    pub(super) fn admit(&self, cell: &Cell) -> Result<(), Objection> {
        for disturbance in Disturbance::of(cell) {
            let remedy = match disturbance {
                Disturbance::FreezeKubelet | Disturbance::Mesh => {
                    ", so it cannot run with `--context`"
                }
                Disturbance::Cordon if self.workers < 2 => ", and no other could take the replicas",
                _ if !self.disturbs_nodes => "; `--disturb-nodes` allows that",
                _ => continue,
            };
            return Err(format!("it {}{remedy}", disturbance.words()));
        }
        if cell.clients.from == Placement::ControlPlane && self.control_planes != 1 {
            return Err(
                "its client runs on the control plane, which is not one of the nodes".into()
            );
        }
        if let Some(app) = &cell.app {
            objection_to_manifests(cell, app).map_or(Ok(()), Err)?;
            if !self.is_unsealed {
                return Err(UNSEALED.into());
            }
        }
        let (wanted, default) = (&cell.cluster, ClusterSettings::default());
        let unknown = [
            (
                "proxyMillicores",
                wanted.proxy_millicores != default.proxy_millicores
                    || cell.is_given("cluster", "proxyMillicores"),
            ),
            ("nodeGrace", wanted.node_grace.is_some()),
            ("synSentTimeout", wanted.syn_sent_timeout.is_some()),
        ];
        if let Some((key, _)) = unknown.into_iter().find(|(_, differs)| *differs) {
            return Err(format!(
                "it sets `cluster.{key}`, which the lab cannot choose in this cluster"
            ));
        }
        // Providers put their own words after the number.
        let release =
            self.version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        settle(cell, "kubernetes", wanted.kubernetes.as_deref(), "", Some(release))?;
        settle(
            cell,
            "workers",
            Some(usize::from(wanted.workers)),
            default.workers.into(),
            Some(self.workers),
        )?;
        Ok(())
    }

    /// The cell with the cluster's real settings, from which its prediction follows.
    pub(super) fn fit(&self, cell: &Cell, dataplane: &Dataplane) -> Result<Cell, Objection> {
        self.admit(cell)?;
        let (wanted, default, found) = (&cell.cluster, ClusterSettings::default(), dataplane.proxy);
        if found.is_none() && Disturbance::of(cell).contains(&Disturbance::FreezeProxy) {
            return Err("it freezes kube-proxy, and none answered on the nodes".into());
        }
        if !dataplane.are_rules_read && (cell.calibrates || cell.calibration().is_some()) {
            return Err("it takes a calibration, and the nodes' rules cannot be read".into());
        }
        macro_rules! settled {
            ($field:ident, $key:literal) => {
                settle(cell, $key, Some(wanted.$field), default.$field, found.map(|it| it.$field))?
            };
        }
        let cluster = ClusterSettings {
            mode: settled!(mode, "mode"),
            min_sync_period: settled!(min_sync_period, "minSyncPeriod"),
            sync_period: settled!(sync_period, "syncPeriod"),
            // To a cell, that is every node but one.
            workers: (self.nodes - 1).try_into().unwrap_or(u8::MAX),
            ..wanted.clone()
        };
        Ok(Cell { cluster, environments: 1, ..cell.clone() }.with_rate_limit_allowance())
    }
}

/// A default that nobody asked for gives way to what the cluster has. Any other value must be that.
fn settle<T: PartialEq + ToString>(
    cell: &Cell,
    key: &str,
    wanted: Option<T>,
    default: T,
    found: Option<T>,
) -> Result<T, Objection> {
    match (wanted.filter(|it| *it != default || cell.is_given("cluster", key)), found) {
        (None, found) => Ok(found.unwrap_or(default)),
        (Some(wanted), Some(found)) if wanted == found => Ok(found),
        (Some(wanted), found) => Err(format!(
            "it needs `cluster.{key}: {}`, and this cluster's is {}",
            wanted.to_string(),
            found.map_or("not known".into(), |it| it.to_string())
        )),
    }
}

#[cfg(test)]
mod tests {
    use lab_analysis::catalog;
    use lab_model::{Period, ProxyMode};

    use super::*;

    const NFTABLES: ProxySettings = ProxySettings {
        mode: ProxyMode::Nftables,
        min_sync_period: Period::seconds(10),
        sync_period: Period::seconds(30),
    };

    fn fit(
        cell: &Cell,
        disturbs_nodes: bool,
        proxy: Option<ProxySettings>,
    ) -> Result<Cell, Objection> {
        let terms = Terms {
            version: "v1.34.3-eks-1".into(),
            nodes: 5,
            workers: 5,
            control_planes: 0,
            disturbs_nodes,
            is_unsealed: false,
        };
        terms.fit(cell, &Dataplane { proxy, are_rules_read: proxy.is_some() })
    }

    fn named(name: &str) -> Cell {
        catalog::find(name).unwrap().remove(0)
    }

    fn with(setting: &str) -> Vec<Cell> {
        named("reset").with_overrides(&[setting.parse().unwrap()]).unwrap()
    }

    #[test]
    fn a_default_gives_way_to_the_cluster_and_a_choice_must_match_it() {
        let fitted = fit(&named("reset"), false, Some(NFTABLES)).unwrap().cluster;
        assert_eq!(
            (fitted.mode, fitted.min_sync_period, fitted.workers),
            (ProxyMode::Nftables, Period::seconds(10), 4)
        );
        let runs = |setting, proxy| {
            Vec::from_iter(with(setting).iter().map(|it| fit(it, true, proxy).is_ok()))
        };
        assert_eq!(
            runs("cluster.mode=iptables,nftables,ipvs", Some(NFTABLES)),
            [false, true, false]
        );
        assert_eq!(runs("cluster.mode=nftables", None), [false]);
        assert_eq!(runs("cluster.kubernetes='1.34.3','1.36.4'", None), [true, false]);
        assert_eq!(runs("cluster.workers=2,5", None), [false, true]);
        assert_eq!(runs("cluster.synSentTimeout=5s", Some(NFTABLES)), [false]);
    }

    #[test]
    fn a_default_that_was_asked_for_is_a_choice() {
        let objection = |cell: &Cell| fit(cell, false, Some(NFTABLES)).err();
        let file = tempfile::Builder::new().prefix("cell").tempfile().unwrap();
        std::fs::write(&file, "{ trigger: { kind: rst }, cluster: { mode: iptables } }").unwrap();
        let written = Cell::read(file.path()).unwrap();
        for cell in [
            with("cluster.mode=iptables").remove(0),
            with("cluster={mode: iptables}").remove(0),
            written.with_overrides(&["runs=3".parse().unwrap()]).unwrap().remove(0),
            written,
        ] {
            assert!(objection(&cell).unwrap().contains("needs `cluster.mode: iptables`"));
        }
        assert!(objection(&with("cluster.proxyMillicores=500")[0]).unwrap().contains("choose"));
        assert_eq!(objection(&with("name=reset-mode-iptables")[0]), None);
    }

    #[test]
    fn assumed_propagation_allows_for_min_sync_period_and_a_given_one_is_kept() {
        let predict = |propagation: &str| {
            let yaml = format!(
                "trigger: {{ kind: pod-deletion }}\n\
                 expect: {{ kind: window, start: {{ from: deletion }}, end: {{ from: deletion }}{propagation} }}"
            );
            fit(&Cell::parse(&yaml, "test").unwrap(), false, Some(NFTABLES)).unwrap().prediction()
        };
        assert_eq!(predict(""), predict(", propagation: [0s, 12s]"));
        assert_ne!(predict(""), predict(", propagation: [0s, 1s]"));
    }

    #[test]
    fn what_reaches_a_node_needs_the_flag() {
        for cell in
            [named("node-drain"), named("paused-proxy"), with("cluster.services=9").remove(0)]
        {
            assert!(fit(&cell, false, Some(NFTABLES)).unwrap_err().contains("--disturb-nodes"));
            assert!(fit(&cell, true, Some(NFTABLES)).is_ok());
        }
    }

    #[test]
    fn no_flag_allows_what_cannot_work() {
        for (name, why) in [
            ("node-loss", "kubelet"),
            ("ambient-reset", "mesh"),
            ("paused-proxy", "none answered"),
            ("calibration", "cannot be read"),
        ] {
            assert!(fit(&named(name), true, None).unwrap_err().contains(why), "{name}");
        }
    }
}
