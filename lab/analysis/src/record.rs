//! The record: the only link between measuring and judging.
//!
//! It is JSON Lines in zstd frames, one for the head and one for each run, and is only appended to.

mod decoder;
mod prefetch;
mod quick;
mod reader;
pub mod watch;
mod writer;

use std::collections::BTreeMap;

use lab_model::{Instant, event::Event};
use serde::{Deserialize, Serialize};

pub(crate) use self::reader::is_head_line;
pub use self::{
    quick::Quick,
    reader::{ReadError, Reader},
    writer::Writer,
};
use crate::{Cell, DeclaredSettings, Plan, Scene};

/// The format's name and version.
pub const FORMAT: &str = "lab.record/1";

/// What a record's file name ends in.
pub const EXTENSION: &str = "jsonl.zst";

/// The first line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// [`FORMAT`].
    pub format: String,
    /// The cell, with every default spelled out.
    pub cell: Cell,
    /// What chose the triggers' phases.
    pub seed: u32,
    /// The versions of the tools and images.
    pub pins: BTreeMap<String, String>,
    /// The kernel, the processor and the date.
    pub environment: BTreeMap<String, String>,
}

/// A line after the head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// A run begins.
    Begin(Box<Begin>),
    /// Something was observed. Events stand in the order of their arrival, not of their stamps.
    Event(Event),
    /// The run is over. One that never came to rest has only this line.
    End(End),
}

/// How a run began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    /// What it found.
    pub scene: Scene,
    /// What it set out to do.
    pub plan: Plan,
    /// What the user's manifests declare. For a built-in server the cell says it all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<DeclaredSettings>,
    /// Which of the cell's clusters it was on, from 0.
    #[serde(default)]
    pub environment: u32,
    /// Whether it only warms the cluster up, and so neither counts nor is void.
    #[serde(default)]
    pub warm_up: bool,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// It saw everything through.
    Observed(Observed),
    /// It could not go on, for this reason.
    Aborted(String),
}

/// The time that a run covers. Its requests are those that overlap it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// The first instant.
    pub start: Instant,
    /// The last.
    pub end: Instant,
    /// What the plan was still waiting for when its patience ran out.
    pub unmet: Option<String>,
    /// The share of the host's CPU time that was idle just before the trigger, in percent.
    #[serde(default)]
    pub host_idle: Option<u8>,
}

/// One run of a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Its beginning, if it got that far.
    pub begin: Option<Begin>,
    /// Its events.
    pub events: Vec<Event>,
    /// Its end.
    pub end: End,
}
