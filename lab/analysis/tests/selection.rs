//! Overrides, matrices, turns and shards.

use lab_analysis::{
    Cell, Override, catalog,
    schedule::{Shard, estimate, turns},
};
use lab_model::{Period, ProxyMode};

fn with(settings: &[&str]) -> Result<Vec<Cell>, String> {
    let overrides: Vec<Override> = settings.iter().map(|it| it.parse().unwrap()).collect();
    catalog::find("abrupt-deletion").unwrap()[0]
        .with_overrides(&overrides)
        .map_err(|it| it.to_string())
}

#[test]
fn one_value_changes_one_field() {
    let [cell] = &with(&["server.preStop=5 s", "server.livenessProbe.period=2s"]).unwrap()[..]
    else {
        panic!()
    };
    assert_eq!((cell.name.as_str(), cell.environments), ("abrupt-deletion", 1));
    assert_eq!(cell.server.pre_stop, Period::seconds(5));
    assert_eq!(cell.server.liveness_probe.as_ref().unwrap().period, Period::seconds(2));
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_remedy() {
    assert!(with(&["server.prestop=5s"]).unwrap_err().contains("did you mean `preStop`"));
    assert!(with(&["server.preStop=5"]).unwrap_err().contains("such as `5s`"));
    assert!(with(&["runs.many=5"]).unwrap_err().starts_with("with runs.many=5: "));
    assert!(with(&["runs=1,2,3,4,5,6,7"; 3]).unwrap_err().contains("at most 256"));
    assert!("runs".parse::<Override>().is_err() && "runs=".parse::<Override>().is_err());
}

#[test]
fn the_cells_of_a_matrix_take_turns_back_and_forth() {
    let cells = with(&["cluster.mode=iptables,nftables"]).unwrap();
    assert_eq!(
        (cells[1].name.as_str(), cells[1].cluster.mode),
        ("abrupt-deletion-mode-nftables", ProxyMode::Nftables)
    );
    assert_eq!(with(&["cluster.mode=[iptables, nftables]"]).unwrap(), cells);
    let order: Vec<_> = turns(&cells).iter().map(|it| (it.cell, it.environment, it.runs)).collect();
    assert_eq!(order, [(0, 0, 4), (1, 0, 4), (1, 1, 4), (0, 1, 4), (0, 2, 3), (1, 2, 3)]);
}

#[test]
fn cells_that_can_share_a_cluster_follow_each_other() {
    let cells = catalog::cells();
    let mut grounds: Vec<_> = turns(&cells).iter().map(|turn| cells[turn.cell].ground()).collect();
    grounds.dedup();
    assert!(grounds.len() > 3 && grounds.len() < cells.len() / 2);
    assert!((0..grounds.len()).all(|index| !grounds[..index].contains(&grounds[index])));
}

#[test]
fn shards_have_each_cell_once_and_are_about_as_long() {
    let cells = catalog::cells();
    let shards = ["1/3", "2/3", "3/3"].map(|it| it.parse::<Shard>().unwrap().select(&cells));
    let sorted = |cells: &[Cell]| {
        cells.iter().map(|it| it.name.clone()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!((shards.concat().len(), sorted(&shards.concat())), (cells.len(), sorted(&cells)));
    assert!(shards.iter().all(|shard| estimate(shard) * 2 < estimate(&cells)));
    assert!(["0/3", "4/3", "3", "a/b"].iter().all(|it| it.parse::<Shard>().is_err()));
}
