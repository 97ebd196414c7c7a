//! Inferring the protocol of a Service's port.

use lab_model::Protocol;
use serde_json::Value;

/// Port names of databases, brokers, caches and other servers that do not speak plain HTTP.
const TCP_NAMES: &[&str] = &[
    "tcp",
    "tls",
    "ssl",
    "https",
    "wss",
    "websecure",
    "amqp",
    "amqps",
    "bolt",
    "cassandra",
    "cql",
    "db",
    "database",
    "dns",
    "documentdb",
    "ftp",
    "imap",
    "kafka",
    "ldap",
    "ldaps",
    "mariadb",
    "memcache",
    "memcached",
    "mongo",
    "mongodb",
    "mqtt",
    "mqtts",
    "mssql",
    "mysql",
    "nats",
    "oracle",
    "pgbouncer",
    "pgsql",
    "postgres",
    "postgresql",
    "pulsar",
    "redis",
    "sentinel",
    "sftp",
    "smtp",
    "sql",
    "ssh",
    "stomp",
    "thrift",
    "valkey",
    "zookeeper",
];
/// Their well-known port numbers.
const TCP_PORTS: &[u16] = &[
    21, 22, 25, 53, 143, 389, 443, 465, 587, 636, 993, 1025, 1433, 1521, 1883, 2181, 3306, 4222,
    5432, 5671, 5672, 6379, 6432, 6650, 7687, 8443, 8883, 9042, 9092, 9300, 11211, 26257, 26379,
    27017, 61613, 61616,
];

/// Takes the first that names a protocol: `appProtocol`, the port's name, the container port's
/// name, a probe on that port, and a well-known port number. The default is HTTP/1.1.
pub(super) fn infer_protocol(
    service_port: &Value,
    container: &Value,
    container_port: &Value,
    [port, target_port]: [u16; 2],
) -> Protocol {
    let names = [&service_port["appProtocol"], &service_port["name"], &container_port["name"]];
    let is_target = |probed: &Value| {
        *probed == target_port || (probed.is_string() && *probed == container_port["name"])
    };
    let probes = ["readinessProbe", "livenessProbe", "startupProbe"].map(|key| &container[key]);
    let infer_from_probe = |probe: &Value| match &probe["httpGet"] {
        http if is_target(&http["port"]) && http["scheme"] == "HTTPS" => Some(Protocol::Tcp),
        http if is_target(&http["port"]) => Some(Protocol::Http1),
        _ => is_target(&probe["grpc"]["port"]).then_some(Protocol::Grpc),
    };
    let is_well_known = TCP_PORTS.contains(&target_port) || TCP_PORTS.contains(&port);
    (names.into_iter().find_map(|name| parse_name(name.as_str()?)))
        .or_else(|| probes.into_iter().find_map(infer_from_probe))
        .unwrap_or(if is_well_known { Protocol::Tcp } else { Protocol::Http1 })
}

/// Meshes read a name as `PROTOCOL[-SUFFIX]`. Charts also write `PREFIX-PROTOCOL`.
fn parse_name(name: &str) -> Option<Protocol> {
    let name = name.to_lowercase();
    let words: Vec<_> = name.trim_start_matches("kubernetes.io/").split('-').collect();
    let parse_word = |word: &str| match word {
        "grpc" => Some(Protocol::Grpc),
        "h2c" | "http2" => Some(Protocol::H2c),
        "http" | "ws" => Some(Protocol::Http1),
        _ => TCP_NAMES.contains(&word).then_some(Protocol::Tcp),
    };
    match words[..] {
        ["grpc", "web", ..] => Some(Protocol::Http1),
        ["tcp" | "tls" | "https", ..] => Some(Protocol::Tcp),
        [.., "http" | "metrics" | "exporter" | "ui"] => Some(Protocol::Http1),
        _ => words.into_iter().find_map(parse_word),
    }
}
