//! A client and a server with a router between them, each in a namespace that ends with the test.

use std::{
    fs::File,
    io::{self, Write},
    net::{IpAddr, SocketAddr, TcpStream},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use lab_model::Pid;
use nix::{
    sched::{CloneFlags, setns, unshare},
    unistd::gettid,
};
use socket2::{Domain, Socket, Type};

pub(crate) const CLIENT: &str = "10.0.1.2";
pub(crate) const CLIENT6: &str = "fd00:1::2";
pub(crate) const SERVER: &str = "10.0.2.2";
pub(crate) const SERVER6: &str = "fd00:2::2";
/// A second address of the server's namespace.
pub(crate) const OTHER_SERVER: &str = "10.0.2.3";
pub(crate) const PORT: u16 = 8080;

pub(crate) fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

pub(crate) fn at(address: &str) -> SocketAddr {
    SocketAddr::new(ip(address), PORT)
}

/// A network namespace, held by a thread that waits.
pub(crate) struct Host {
    pub(crate) thread: Pid,
    _alive: mpsc::Sender<()>,
}

impl Host {
    pub(crate) fn new() -> Self {
        let ((tell, told), (alive, until_dropped)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            unshare(CloneFlags::CLONE_NEWNET).expect("these tests need root");
            tell.send(Pid(gettid().as_raw() as u32)).unwrap();
            let _ = until_dropped.recv();
        });
        Self { thread: told.recv().unwrap(), _alive: alive }
    }

    /// Moves the calling thread in.
    pub(crate) fn join(&self) {
        let namespace = File::open(format!("/proc/{}/ns/net", self.thread.0)).unwrap();
        setns(namespace, CloneFlags::CLONE_NEWNET).unwrap();
    }

    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            self.join();
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|it| std::panic::resume_unwind(it))
    }

    /// Runs shell commands inside, and gives what they print.
    pub(crate) fn shell(&self, script: &str) -> String {
        self.feed(&["sh", "-ec", script], "")
    }

    pub(crate) fn feed(&self, command: &[&str], input: &str) -> String {
        let mut program = Command::new(command[0]);
        program.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = self.enter(|| program.spawn().unwrap());
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{command:?} failed");
        String::from_utf8(output.stdout).unwrap()
    }
}

pub(crate) struct Network {
    pub(crate) client: Host,
    pub(crate) router: Host,
    pub(crate) server: Host,
}

impl Network {
    pub(crate) fn new() -> Self {
        let (client, router, server) = (Host::new(), Host::new(), Host::new());
        router.shell("cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding");
        for (n, host) in [(1, &client), (2, &server)] {
            let no_duplicate_check = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad";
            host.shell(no_duplicate_check);
            router.shell(&format!(
                "{no_duplicate_check}
                 ip link add to{n} type veth peer name eth0 netns {}
                 ip addr add 10.0.{n}.1/24 dev to{n}; ip addr add fd00:{n}::1/64 dev to{n} nodad
                 ip link set to{n} up",
                host.thread.0
            ));
            host.shell(&format!(
                "ip addr add 10.0.{n}.2/24 dev eth0; ip addr add 10.0.{n}.3/24 dev eth0
                 ip addr add fd00:{n}::2/64 dev eth0 nodad; ip link set eth0 up
                 ip route add default via 10.0.{n}.1; ip route add default via fd00:{n}::1"
            ));
        }
        // Until its neighbours are known, a host queues few packets and drops the rest.
        client.enter(|| {
            for server in [SERVER, OTHER_SERVER, SERVER6] {
                assert_eq!(
                    connect(at(server)).unwrap_err().kind(),
                    io::ErrorKind::ConnectionRefused
                );
            }
        });
        Self { client, router, server }
    }
}

/// A socket that leaves nothing in TIME_WAIT.
fn socket(target: SocketAddr) -> Socket {
    let socket = Socket::new(Domain::for_address(target), Type::STREAM, None).unwrap();
    socket.set_linger(Some(Duration::ZERO)).unwrap();
    socket
}

pub(crate) fn connect(target: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket(target);
    socket.connect_timeout(&target.into(), Duration::from_secs(20)).map(|()| socket.into())
}

/// Sends one SYN, and gives up at once.
pub(crate) fn knock(target: SocketAddr) {
    let socket = socket(target);
    socket.set_nonblocking(true).unwrap();
    let _ = socket.connect(&target.into());
}
