//! Everything that needs no cluster: cells and their plans, records, and what a record shows.
//!
//! A [`Cell`] gives a [`Plan`] for each run. The runner carries that out and writes a [`record`].
//! Each run of a record folds into a [`Timeline`], which is all that the [`judge`] reads.

pub mod advise;
pub mod band;
pub mod catalog;
mod cell;
mod censoring;
pub mod compare;
mod declared;
mod directory;
pub mod expect;
pub mod explain;
pub mod export;
mod file;
pub mod html;
mod inflation;
pub mod injection;
pub mod judge;
mod lanes;
pub mod ledger;
pub mod lint;
pub mod manifests;
mod number;
mod overrides;
mod plan;
pub mod predict;
pub mod record;
pub mod reference;
pub mod remedy;
pub mod report;
mod scene;
pub mod schedule;
pub mod timeline;
mod trigger;
pub mod watch;
mod yaml;

pub use band::Band;
pub use cell::{Cell, CellError, Ground};
pub use declared::{DeclaredSettings, Hook, HookKind, ReadinessKind, UpdateStrategy};
pub use directory::{RecordListing, SkippedFile};
pub use expect::Expect;
pub use file::{FileError, judge_file, judge_file_with};
pub use overrides::{Override, OverrideError};
pub use plan::{Condition, Plan, Proof};
pub use scene::{Member, MeshScene, Scene};
pub use timeline::Timeline;
pub use trigger::{Aim, Component, CpuMax, Restart, Symptom, Trigger, TriggerKind};
