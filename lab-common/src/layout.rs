//! The kernel's fields that the programs read.
//!
//! The agent looks their offsets up in the running kernel's BTF, so one object fits every kernel.
//! An offset is in bytes, or in bits for a one-bit field.

macro_rules! fields {
    ($($name:ident = $structure:literal . $path:literal,)*) => {
        /// A field of a kernel structure, and its index in the table of offsets.
        #[derive(Clone, Copy, Debug)]
        pub enum Field {
            $(#[doc = concat!("`", $structure, ".", $path, "`")] $name,)*
        }

        impl Field {
            /// The structure and path of each field, in the order of the indices.
            pub const PATHS: [(&str, &str); Self::COUNT] = [$(($structure, $path),)*];
            /// How many there are.
            pub const COUNT: usize = [$($path,)*].len();
        }
    };
}

fields! {
    NetCookie = "net"."net_cookie",
    NetRuleCursor = "net"."nft.gencursor",
    DeviceNet = "net_device"."nd_net.net",
    DeviceIndex = "net_device"."ifindex",
    DeviceAddress = "net_device"."dev_addr",
    DeviceReceiveHandler = "net_device"."rx_handler",
    DeviceUpperList = "net_device"."adj_list.upper",
    AdjacentList = "netdev_adjacent"."list",
    AdjacentIsMaster = "netdev_adjacent"."master",
    RouteQueryProtocol = "flowi4"."__fl_common.flowic_proto",
    RouteQueryDestination = "flowi4"."daddr",
    RouteQueryDestinationPort = "flowi4"."uli.ports.dport",
    RouteQuerySourcePort = "flowi4"."uli.ports.sport",
    RouteDevice = "dst_entry"."dev",
    SkbDevice = "sk_buff"."dev",
    SkbInputIndex = "sk_buff"."skb_iif",
    SkbSocket = "sk_buff"."sk",
    SkbRoute = "sk_buff"."_skb_refdst",
    SkbConntrack = "sk_buff"."_nfct",
    SkbProtocol = "sk_buff"."protocol",
    SkbHead = "sk_buff"."head",
    SkbData = "sk_buff"."data",
    SkbNetworkHeader = "sk_buff"."network_header",
    SkbMacHeader = "sk_buff"."mac_header",
    SkbControlBlock = "sk_buff"."cb",
    ControlBlockSegments = "tcp_skb_cb"."tcp_gso_segs",
    ControlBlockFragmentSize4 = "inet_skb_parm"."frag_max_size",
    ControlBlockFragmentSize6 = "inet6_skb_parm"."frag_max_size",
    RequestLocal4 = "request_sock"."__req_common.skc_rcv_saddr",
    RequestLocalPort = "request_sock"."__req_common.skc_num",
    SockRetransmittedSegments = "tcp_sock"."total_retrans",
    SockNet = "sock"."__sk_common.skc_net.net",
    SockFamily = "sock"."__sk_common.skc_family",
    SockIsIpv6Only = "sock_common"."skc_ipv6only",
    SockCookie = "sock"."__sk_common.skc_cookie",
    SockRemote4 = "sock"."__sk_common.skc_daddr",
    SockRemote6 = "sock"."__sk_common.skc_v6_daddr",
    SockRemotePort = "sock"."__sk_common.skc_dport",
    SockLocal4 = "inet_sock"."inet_saddr",
    SockLocal6 = "sock"."__sk_common.skc_v6_rcv_saddr",
    SockLocalPort = "inet_sock"."inet_sport",
    SockProtocol = "sock"."sk_protocol",
    SockError = "sock"."sk_err",
    ConnClient = "nf_conn"."tuplehash[0].tuple.src.u3",
    ConnClientPort = "nf_conn"."tuplehash[0].tuple.src.u",
    ConnService = "nf_conn"."tuplehash[0].tuple.dst.u3",
    ConnServicePort = "nf_conn"."tuplehash[0].tuple.dst.u",
    ConnBackend = "nf_conn"."tuplehash[1].tuple.src.u3",
    ConnBackendPort = "nf_conn"."tuplehash[1].tuple.src.u",
    TaskNamespaces = "task_struct"."nsproxy",
    TaskLeader = "task_struct"."group_leader",
    TaskPid = "task_struct"."thread_pid",
    TaskSignals = "task_struct"."signal",
    TaskExitCode = "task_struct"."exit_code",
    SignalsLiveThreads = "signal_struct"."live",
    NamespacesNet = "nsproxy"."net_ns",
    PidLevel = "pid"."level",
    PidNumbers = "pid"."numbers",
    NumberValue = "upid"."nr",
    NumberNamespace = "upid"."ns",
    PidNamespaceInode = "pid_namespace"."ns.inum",
}
