//! Reading the kernel's memory and clock.

use aya_ebpf::helpers::{
    bpf_ktime_get_ns, bpf_probe_read_kernel,
    generated::{bpf_get_current_task, bpf_get_current_task_btf},
};
use lab_common::{Config, Field};

#[unsafe(no_mangle)]
static OFFSETS: [u32; Field::COUNT] = [0; Field::COUNT];

#[unsafe(no_mangle)]
static CONFIG: Config = Config {
    node_netns: 0,
    pid_namespace: 0,
    has_retransmit_error: 0,
    pid_number_size: 0,
    adopt: 0,
    detailed: 0,
    unspecified_drop: 0,
};

/// The low bit of `sk_buff._skb_refdst` says whether the reference is counted.
const ROUTE_NOT_COUNTED: u64 = 1;

/// Reads a value that another has overwritten, and that the compiler must not fold or move.
#[inline(always)]
pub fn loaded<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid and aligned.
    unsafe { core::ptr::read_volatile(value) }
}

/// One of the facts in [`Config`].
#[inline(always)]
pub fn config<T: Copy>(field: impl FnOnce(&Config) -> &T) -> T {
    loaded(field(&CONFIG))
}

#[inline(always)]
pub fn is_detailed() -> bool {
    config(|config| &config.detailed) != 0
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

/// The address of a kernel structure. Reading through a bad one gives `None`.
#[derive(Clone, Copy)]
pub struct Object(pub u64);

impl Object {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The address of a field.
    #[inline(always)]
    pub fn member(self, field: Field) -> Self {
        self.plus(loaded(&OFFSETS[field as usize]).into())
    }

    /// The structure whose `field` is at this address.
    #[inline(always)]
    pub fn to_container(self, field: Field) -> Self {
        Self(self.0.wrapping_sub(loaded(&OFFSETS[field as usize]).into()))
    }

    /// The integers at this address.
    #[inline(always)]
    pub fn load<T: Copy>(self) -> Option<T> {
        // SAFETY: the helper checks the address, and callers ask only for integers.
        unsafe { bpf_probe_read_kernel(self.0 as *const T) }.ok()
    }

    #[inline(always)]
    pub fn read<T: Copy>(self, field: Field) -> Option<T> {
        self.member(field).load()
    }

    /// A one-bit field, as a little-endian kernel lays it out.
    #[inline(always)]
    pub fn read_bit(self, field: Field) -> Option<u8> {
        let bit_offset = loaded(&OFFSETS[field as usize]);
        Some(self.plus((bit_offset / 8).into()).load::<u8>()? >> (bit_offset % 8) & 1)
    }

    /// A port that is stored in network byte order.
    #[inline(always)]
    pub fn port(self, field: Field) -> Option<u32> {
        Some(u16::from_be(self.read(field)?).into())
    }

    /// What a pointer field points at.
    #[inline(always)]
    pub fn follow(self, field: Field) -> Option<Self> {
        self.follow_tagged(field, 0)
    }

    /// The same, for a pointer that keeps flags in the bits of `tag`.
    #[inline(always)]
    pub fn follow_tagged(self, field: Field, tag: u64) -> Option<Self> {
        let address = self.read::<u64>(field)? & !tag;
        (address != 0).then_some(Self(address))
    }

    /// The cookie of a `net_device`'s namespace.
    #[inline(always)]
    pub fn device_netns(self) -> Option<u64> {
        self.follow(Field::DeviceNet)?.read(Field::NetCookie)
    }

    /// The cookie of the namespace in which an `sk_buff` was routed.
    #[inline(always)]
    pub fn route_netns(self) -> Option<u64> {
        let route = self.follow_tagged(Field::SkbRoute, ROUTE_NOT_COUNTED)?;
        route.follow(Field::RouteDevice)?.device_netns()
    }

    /// The cookie of a `sock`'s namespace.
    #[inline(always)]
    pub fn socket_netns(self) -> Option<u64> {
        self.follow(Field::SockNet)?.read(Field::NetCookie)
    }

    /// Whether an `sk_buff` came in at a device, and was not made here.
    #[inline(always)]
    pub fn is_received(self) -> bool {
        self.read::<u32>(Field::SkbInputIndex).is_some_and(|index| index != 0)
    }

    /// A task's `net`.
    #[inline(always)]
    pub fn task_net(self) -> Option<Self> {
        self.follow(Field::TaskNamespaces)?.follow(Field::NamespacesNet)
    }
}

/// A kernel structure whose type the verifier knows. Its fields are read with no helper's call,
/// and as zero through a bad address.
#[derive(Clone, Copy)]
pub struct Typed(pub Object);

impl Typed {
    /// The `net` of the current task.
    #[inline(always)]
    pub fn current_net() -> Self {
        // SAFETY: the helper has no preconditions.
        let task = Self(Object(unsafe { bpf_get_current_task_btf() } as u64));
        task.follow(Field::TaskNamespaces).follow(Field::NamespacesNet)
    }

    #[inline(always)]
    pub fn read<T: Copy>(self, field: Field) -> T {
        // SAFETY: the verifier checks the field against the type, and the kernel catches a fault.
        unsafe { core::ptr::read_volatile(self.0.member(field).0 as *const T) }
    }

    #[inline(always)]
    fn follow(self, field: Field) -> Self {
        Self(Object(self.read(field)))
    }
}
