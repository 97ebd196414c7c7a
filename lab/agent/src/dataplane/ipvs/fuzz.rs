//! Damaged tables.

use lab_mutation::seeded;
use proptest::proptest;

use super::real_servers;

const TABLE: &str = "\
IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  0A600009:0050 rr
  -> 0AF40102:1F90      Masq    1      0          0
  -> 0AF40202:1F90      Masq    0      1          0
TCP  [fd00:0000:0000:0000:0000:0000:0000:0009]:0050 rr
  -> [fd00:0000:0000:0000:0000:0000:0001:0002]:1F90      Masq    1      0          0
";

#[test]
fn a_damaged_table_gives_no_more_backends_than_it_has_arrows() {
    let backends = |table: &str| real_servers(table, [10, 96, 0, 9].into());
    assert_eq!(backends(TABLE), ["10.244.1.2:8080".parse().unwrap()]);
    proptest!(seeded(5000), |(table in lab_mutation::text(&[TABLE]))| {
        assert!(backends(&table).len() <= table.matches("->").count());
    });
}
