//! The propagation band: given, assumed, or measured by a cell that runs first.

use lab_model::{Period, Span};

use super::formula;
use crate::{
    Cell, Expect, TriggerKind,
    band::{Band, BandOr},
    expect::Propagation,
};

/// Where a cell neither gives nor measures one.
pub(crate) const ASSUMED_PROPAGATION: Band = Band::up_to(Span::seconds(1));
/// Leaves room for the suffix within the limit on a cell's name.
const MAX_STEM_BYTES: usize = 80;

impl Cell {
    /// The cell to run first on the same cluster, if `expect` asks for a calibration.
    pub fn calibration(&self) -> Option<Self> {
        if !self.awaits_calibration() {
            return None;
        }
        let stem = &self.name[..self.name.floor_char_boundary(MAX_STEM_BYTES)];
        let deletion = Self::parse("trigger: { kind: pod-deletion }", "calibration").ok()?;
        Some(Self {
            name: format!("{stem}-calibration"),
            about: "Time how long each node takes to drop a deleted pod".into(),
            cluster: self.cluster.clone(),
            mesh: self.mesh.clone(),
            expect: Expect::Measured {},
            calibrates: true,
            ..deletion
        })
    }

    /// This cell with what its calibration `measured` in place of the word.
    pub fn calibrated(&self, measured: Band) -> Self {
        let mut cell = self.clone();
        if let Expect::Window { propagation: Some(stated @ BandOr::Word(_)), .. }
        | Expect::Removal { propagation: Some(stated @ BandOr::Word(_)), .. }
        | Expect::Leaves { propagation: Some(stated @ BandOr::Word(_)), .. } = &mut cell.expect
        {
            *stated = to_recordable(self.after_other_changes(measured));
        }
        cell
    }

    /// This cell for a cluster in which another Service may change at any time, so that
    /// kube-proxy may hold the trigger's change back. Only an assumed propagation is widened.
    pub fn with_rate_limit_allowance(mut self) -> Self {
        if let Expect::Window { propagation: stated @ None, .. }
        | Expect::Removal { propagation: stated @ None, .. }
        | Expect::Leaves { propagation: stated @ None, .. } = &mut self.expect
        {
            *stated = Some(to_recordable(formula::rolling(
                ASSUMED_PROPAGATION,
                self.cluster.min_sync_period,
            )));
        }
        self
    }

    pub(crate) fn awaits_calibration(&self) -> bool {
        matches!(self.stated_propagation(), Some(BandOr::Word(_)))
    }

    pub(crate) fn propagation(&self) -> Band {
        let given = self.stated_propagation().and_then(BandOr::band);
        given.unwrap_or_else(|| self.after_other_changes(ASSUMED_PROPAGATION))
    }

    /// Like [`Self::propagation`], but by what the cell does, whatever it predicts.
    pub(crate) fn estimate_worst_propagation(&self) -> Band {
        let changes_in_turn = self.cluster.churn > 0.0
            || matches!(
                self.trigger.kind,
                TriggerKind::RollingUpdate
                    | TriggerKind::Rollout
                    | TriggerKind::NodeDrain
                    | TriggerKind::ScaleIn
            );
        match self.stated_propagation().and_then(BandOr::band) {
            None if changes_in_turn => formula::rolling(
                ASSUMED_PROPAGATION,
                self.cluster.with_proxy_defaults().min_sync_period,
            ),
            _ => self.propagation(),
        }
    }

    pub(super) fn deletes_in_turn(&self) -> bool {
        matches!(self.expect, Expect::Window { each: true, .. })
    }

    fn after_other_changes(&self, alone: Band) -> Band {
        if self.deletes_in_turn() {
            formula::rolling(alone, self.cluster.min_sync_period)
        } else {
            alone
        }
    }

    fn stated_propagation(&self) -> Option<Propagation> {
        match self.expect {
            Expect::Window { propagation, .. }
            | Expect::Removal { propagation, .. }
            | Expect::Leaves { propagation, .. } => propagation,
            _ => None,
        }
    }
}

fn to_recordable(band: Band) -> Propagation {
    BandOr::Band(Band::new(band.lo, band.hi.min(Period::MAX.span())))
}
