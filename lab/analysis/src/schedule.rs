//! In what order cells run, how long that takes, and how to split it over machines.

use std::str::FromStr;

use lab_model::Span;

use crate::Cell;

const CLUSTER: Span = Span::seconds(25);
const MESH: Span = Span::seconds(40);
const DEPLOYMENT: Span = Span::seconds(4);

/// One cell's share of runs on one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The cell's index.
    pub cell: usize,
    /// Which of the cell's clusters, from 0.
    pub environment: u32,
    /// How many runs must count.
    pub runs: u32,
}

/// Every cell has its first environment before any has its second. Within one, cells that can
/// share a cluster follow each other, and every other environment goes backwards to cancel drift.
pub fn turns(cells: &[Cell]) -> Vec<Turn> {
    let rounds = cells.iter().map(|cell| cell.environments).max().unwrap_or(0);
    let mut order = by_cluster(cells);
    let mut turns = Vec::new();
    for environment in 0..rounds {
        for &cell in order.iter().filter(|&&it| environment < cells[it].environments) {
            let Cell { runs, environments, .. } = cells[cell];
            let runs = runs / environments + u32::from(environment < runs % environments);
            turns.push(Turn { cell, environment, runs });
        }
        order.reverse();
    }
    turns
}

fn by_cluster(cells: &[Cell]) -> Vec<usize> {
    let cluster = |index: usize| cells[index].ground();
    let mut order: Vec<_> = (0..cells.len()).collect();
    order.sort_by_cached_key(|&index| {
        (0..index).find(|&it| cluster(it) == cluster(index)).unwrap_or(index)
    });
    order
}

/// About how long the cells take from no cluster, with warm caches.
pub fn estimate(cells: &[Cell]) -> Span {
    let turns = turns(cells);
    let cluster = |turn: &Turn| (turn.environment, cells[turn.cell].ground());
    let clusters = turns.chunk_by(|a, b| cluster(a) == cluster(b));
    let making = clusters.map(|it| CLUSTER + MESH * cells[it[0].cell].mesh.is_some().into());
    cells.iter().map(on_cluster).chain(making).fold(Span(0), |sum, it| sum + it)
}

fn on_cluster(cell: &Cell) -> Span {
    cell.calibration().as_ref().map(on_cluster).unwrap_or_default()
        + DEPLOYMENT * cell.environments
        + cell.run_estimate() * (cell.runs + cell.warm_ups * cell.environments)
}

/// Part `I` of `N`, written `I/N` and counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| i.trim().parse().ok().zip(n.trim().parse().ok()));
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err(format!("`{text}` is not I/N with I from 1 to N, such as 2/4")),
        }
    }
}

impl Shard {
    /// This part's cells. The parts take about equally long, and split few clusters.
    pub fn select(self, cells: &[Cell]) -> Vec<Cell> {
        let weight = |cell: &Cell| i128::from(on_cluster(cell).0);
        let (total, mut earlier): (i128, i128) = (cells.iter().map(weight).sum(), 0);
        let chosen = by_cluster(cells).into_iter().map(|index| &cells[index]).filter(|cell| {
            let middle = earlier + weight(cell) / 2;
            earlier += weight(cell);
            middle * i128::from(self.count) / total + 1 == self.index.into()
        });
        chosen.cloned().collect()
    }
}
