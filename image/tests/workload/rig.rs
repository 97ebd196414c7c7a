//! Servers and clients on sockets of their own, so that tests can run side by side.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use lab_image::workload::{
    client::Client,
    server::{GrpcServer, HttpServer},
};
use lab_model::{
    ClientSettings, Declaration, Latch, Period, Poll, Protocol, ServerSettings, Stack,
    act::Instruction,
    event::{Body, Event, Request},
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// Longer than any test.
pub(crate) const LONG: Period = Period::seconds(600);

/// Ends a test that would hang.
pub(crate) async fn bounded<T>(wait: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(30), wait).await.expect("it never happened")
}

/// A loopback address that no other test has, so that a closed port stays closed.
pub(crate) fn own_host() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 1, 0, 1).to_bits());
    (Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed)), 0).into()
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(own_host()).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// The calling end of a Unix socket.
pub(crate) struct Line(TempDir);

impl Line {
    fn listen() -> (UnixListener, Self) {
        let line = Self(TempDir::new().unwrap());
        (UnixListener::bind(line.path()).unwrap(), line)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("socket")
    }

    pub(crate) async fn connect(&self) -> UnixStream {
        UnixStream::connect(self.path()).await.unwrap()
    }

    pub(crate) async fn instruct(&self, instruction: Instruction) {
        let line = serde_json::to_string(&instruction).unwrap() + "\n";
        assert_eq!(self.say(&line).await, "\n");
    }

    pub(crate) async fn say(&self, line: &str) -> String {
        let (mut stream, mut answer) = (self.connect().await, String::new());
        stream.write_all(line.as_bytes()).await.unwrap();
        bounded(stream.read_to_string(&mut answer)).await.unwrap();
        answer
    }
}

/// A running server, named `replica`.
pub(crate) struct Replica {
    pub(crate) service: SocketAddr,
    pub(crate) health: SocketAddr,
    pub(crate) control: Line,
    pub(crate) stop: CancellationToken,
    task: JoinHandle<io::Result<bool>>,
}

impl Replica {
    pub(crate) async fn start(settings: ServerSettings, redis: Option<SocketAddr>) -> Self {
        let ((work, service), (health, probed)) = (listen().await, listen().await);
        let ((control, line), stop) = (Line::listen(), CancellationToken::new());
        let (name, stopped) = ("replica".into(), stop.clone().cancelled_owned());
        let task = match settings.stack {
            Stack::Http => {
                let server = HttpServer { name, settings, redis, work, health, control };
                tokio::spawn(server.serve(stopped))
            }
            Stack::Grpc => {
                let shutdown_hold = settings.shutdown_hold;
                let server = GrpcServer { name, shutdown_hold, work, control };
                tokio::spawn(async { server.serve(stopped).await.map(|()| true) })
            }
        };
        Self { service, health: probed, control: line, stop, task }
    }

    /// Whether every stage kept within its cap.
    pub(crate) async fn shut_down(&mut self) -> bool {
        self.stop.cancel();
        bounded(&mut self.task).await.unwrap().unwrap()
    }

    /// The statuses of the startup, readiness and liveness probes, and of the work.
    pub(crate) async fn statuses(&self) -> [u16; 4] {
        [
            status(self.health, "/startup").await,
            status(self.health, "/readiness").await,
            status(self.health, "/liveness").await,
            status(self.service, "/work").await,
        ]
    }

    pub(crate) async fn reaches(&self, statuses: [u16; 4]) {
        bounded(async {
            while self.statuses().await != statuses {
                sleep(Duration::from_millis(5)).await;
            }
        })
        .await;
    }
}

/// Polls often, and believes each result.
pub(crate) fn hasty(declaration: Declaration) -> ServerSettings {
    let latch = Latch::Debounce { fail_after: 1, recover_after: 1 };
    let poll = Poll { interval: Period::millis(10), ..Poll::default() };
    let declaration = Declaration { poll, readiness: latch, liveness: latch, ..declaration };
    ServerSettings { declaration, ..ServerSettings::default() }
}

/// Sends a request that ends its connection.
pub(crate) async fn ask(address: SocketAddr, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream
}

pub(crate) async fn read_to_close(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    bounded(stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

pub(crate) async fn status(address: SocketAddr, path: &str) -> u16 {
    read_to_close(ask(address, path).await).await.split(' ').nth(1).unwrap().parse().unwrap()
}

/// A client that begins one request and then rests.
pub(crate) fn once(protocol: Protocol, connections: u16) -> ClientSettings {
    ClientSettings {
        every: LONG,
        timeout: LONG,
        protocol,
        connections,
        ..ClientSettings::default()
    }
}

pub(crate) fn steady(protocol: Protocol, connections: u16) -> ClientSettings {
    ClientSettings { every: Period::millis(20), ..once(protocol, connections) }
}

/// A running client. Dropping this stops its requests.
pub(crate) struct Caller {
    pub(crate) control: Line,
    reports: Lines<BufReader<UnixStream>>,
}

impl Caller {
    pub(crate) async fn start(service: SocketAddr, stack: Stack, settings: ClientSettings) -> Self {
        let ((agents, agent), (control, line)) = (Line::listen(), Line::listen());
        let (settings, content) = settings.split_content();
        let client = Client { name: "client".into(), service, stack, settings };
        tokio::spawn(client.serve(agents, control));
        let mut stream = agent.connect().await;
        let content = serde_json::to_string(&content).unwrap() + "\n";
        stream.write_all(content.as_bytes()).await.unwrap();
        Self { control: line, reports: BufReader::new(stream).lines() }
    }

    /// The next request to end.
    pub(crate) async fn next(&mut self) -> Request {
        let line = bounded(self.reports.next_line()).await.unwrap().unwrap();
        match serde_json::from_str::<Event>(&line).unwrap().body {
            Body::Request(request) => request,
            other => panic!("{other:?}"),
        }
    }

    /// The next request to end that is `wanted`.
    pub(crate) async fn find(&mut self, wanted: impl Fn(&Request) -> bool) -> Request {
        bounded(async {
            loop {
                let request = self.next().await;
                if wanted(&request) {
                    return request;
                }
            }
        })
        .await
    }

    /// The first requests to begin, in that order.
    pub(crate) async fn first(&mut self, count: u64) -> Vec<Request> {
        let mut requests = Vec::new();
        for _ in 0..count {
            requests.push(self.find(|it| it.id < count).await);
        }
        requests.sort_by_key(|it| it.id);
        requests
    }
}
