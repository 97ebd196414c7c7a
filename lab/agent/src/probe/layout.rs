//! Where the running kernel keeps the fields that the programs read.

use std::{collections::HashMap, fs};

use btfparse::{ErrorKind, Integer32Value, Offset, Readable, TypeInformation, TypeVariant};
use lab_common::Field;

use crate::error::{Doing, Error, Result};

const BTF: &str = "/sys/kernel/btf/vmlinux";
const DROP_REASON: &str = "SKB_DROP_REASON_";

pub(super) struct Layout {
    pub(super) offsets: [u32; Field::COUNT],
    pub(super) drop_reasons: DropReasons,
    pub(super) pid_number_size: u32,
    pub(super) has_retransmit_error: bool,
}

impl Layout {
    pub(super) fn of_this_kernel() -> Result<Self> {
        let bytes = fs::read(BTF).doing(format!("read {BTF} (CONFIG_DEBUG_INFO_BTF)"))?;
        let types = TypeInformation::new(&InMemory(bytes))
            .map_err(|error| std::io::Error::other(format!("{error:?}")))
            .doing(format!("parse {BTF}"))?;
        // The library's own index mixes structures with functions and variables of the same name.
        let structures: HashMap<&str, u32> = (types.get().iter())
            .filter_map(|(&id, variant)| match variant {
                TypeVariant::Struct(it) => Some((it.name().as_deref()?, id)),
                _ => None,
            })
            .collect();

        let mut offsets = [0; Field::COUNT];
        for (offset, (structure, path)) in offsets.iter_mut().zip(Field::PATHS) {
            *offset = match structures.get(structure).map(|&id| types.offset_of(id, path)) {
                Some(Ok((_, Offset::ByteOffset(bytes)))) => bytes,
                Some(Ok((_, Offset::BitOffsetAndSize(bits, 1)))) => bits,
                _ => return Err(Error::Layout(format!("{structure}.{path}"))),
            };
        }
        let pid_number_size = structures.get("upid").and_then(|&id| types.size_of(id).ok());
        let retransmit_event = structures.get("trace_event_raw_tcp_retransmit_skb");
        Ok(Self {
            offsets,
            has_retransmit_error: retransmit_event
                .is_some_and(|&id| types.offset_of(id, "err").is_ok()),
            drop_reasons: DropReasons::of(&types),
            pid_number_size: pid_number_size.ok_or(Error::Layout("upid".into()))? as u32,
        })
    }
}

/// Why the kernel drops packets, by numbers that differ between its versions.
pub(super) struct DropReasons(HashMap<u32, String>);

impl DropReasons {
    fn of(types: &TypeInformation) -> Self {
        let constants = types.get().values().filter_map(|variant| match variant {
            TypeVariant::Enum(it) => Some(it.named_value_list()),
            _ => None,
        });
        let has_reasons = |name: &str| name.strip_prefix(DROP_REASON) == Some("NETFILTER_DROP");
        let list = constants.filter(|list| list.iter().any(|it| has_reasons(&it.name))).flatten();
        let reasons = list.filter_map(|constant| {
            let name = constant.name.strip_prefix(DROP_REASON)?.to_lowercase();
            Some(match constant.value {
                Integer32Value::Signed(number) => (number as u32, name),
                Integer32Value::Unsigned(number) => (number, name),
            })
        });
        Self(reasons.collect())
    }

    pub(super) fn number(&self, name: &str) -> Result<u32> {
        let found = self.0.iter().find(|(_, it)| *it == name).map(|(&number, _)| number);
        found.ok_or_else(|| Error::Layout(format!("{DROP_REASON}{}", name.to_uppercase())))
    }

    /// A module's own reasons are not in the kernel's BTF.
    pub(super) fn name(&self, number: u32) -> String {
        self.0.get(&number).cloned().unwrap_or_else(|| format!("reason_{number}"))
    }
}

struct InMemory(Vec<u8>);

impl Readable for InMemory {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or_else(|| btfparse::Error::new(ErrorKind::EOF, BTF))?);
        Ok(())
    }
}
