//! What kube-proxy itself says of its speed, to set beside what the probes saw.

use lab_model::{Instant, Source, Span, Stamp, event::NodeEvent};

use super::Agent;
use crate::{error::Result, proxy};

/// kubeadm has it listen there, in the node's namespace.
const METRICS: &str = "http://127.0.0.1:10249/metrics";
const HISTOGRAM: &str = "kubeproxy_network_programming_duration_seconds";

impl Agent {
    /// A node need have no kube-proxy, and no verdict rests on this.
    pub(super) fn read_proxy_metric(&mut self) -> Result<()> {
        let began = Instant::now();
        match proxy::get(METRICS).map(|text| programming(&text)) {
            Ok(Some(metric)) => self.tell(Stamp::since(began, Source::Agent), metric),
            other => tracing::debug!("kube-proxy gave no {HISTOGRAM}: {other:?}"),
        }
        Ok(())
    }
}

/// There is a series for each address family that has had a change.
fn programming(metrics: &str) -> Option<NodeEvent> {
    let total = |suffix: &str| {
        let series =
            metrics.lines().filter_map(|it| it.strip_prefix(HISTOGRAM)?.strip_prefix(suffix));
        series.filter_map(|it| it.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|a, b| a + b)
    };
    let (count, sum) = (total("_count")? as u64, Span((total("_sum")? * 1e9) as i64));
    Some(NodeEvent::ProgrammingMetric { count, sum })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_families_are_summed_and_other_series_are_left_out() {
        let metrics = format!(
            "# TYPE {HISTOGRAM} histogram\n{HISTOGRAM}_bucket{{le=\"0.25\"}} 9\n\
             {HISTOGRAM}_sum{{ip_family=\"IPv4\"}} 1.5\n{HISTOGRAM}_count{{ip_family=\"IPv4\"}} 2\n\
             {HISTOGRAM}_sum{{ip_family=\"IPv6\"}} 2.5e-01\n{HISTOGRAM}_count{{ip_family=\"IPv6\"}} 1\n"
        );
        let wanted = NodeEvent::ProgrammingMetric { count: 3, sum: Span::millis(1750) };
        assert_eq!(programming(&metrics), Some(wanted));
        assert_eq!(programming("go_goroutines 7\n"), None);
    }
}
