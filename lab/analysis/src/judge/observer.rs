//! Looking over the judge's shoulder, so that a record is read and folded only once.

use super::{Findings, VoidRun};
use crate::{Timeline, record::Head};

/// A run, as the judge saw it.
#[derive(Debug)]
pub struct JudgedRun<'a> {
    /// The name of its cell.
    pub cell: &'a str,
    /// Its place in the record, from 1.
    pub number: usize,
    /// Which of the cell's clusters it was on, from 0.
    pub environment: u32,
    /// Whether it only warmed the cluster up, and so is no part of the verdict.
    pub warm_up: bool,
    /// Its timeline, if it was seen through. A void run may have one.
    pub timeline: Option<&'a Timeline<'a>>,
    /// What it shows, or why it is void.
    pub result: Result<&'a Findings, &'a VoidRun>,
}

/// Is shown a record's runs in order.
pub trait Observer {
    /// Comes first, with the prediction in words. A record of the reference lab has no head.
    fn begin(&mut self, _head: Option<&Head>, _prediction: &str) {}

    /// Comes for each run.
    fn run(&mut self, _run: &JudgedRun<'_>) {}
}

impl Observer for () {}
