//! The machine's first file system: just enough to mount the host's root and run a command there.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{empty_folder, kernel::Kernel};
use crate::shell::Run;

const MODULES_FOR_HOST_ROOT: &[&str] = &["virtio_pci", "9pnet_virtio", "9p"];

/// Makes the archive in `folder`, and gives its path.
pub(super) fn build(kernel: &Kernel, command: &[&str], folder: &Path) -> Result<PathBuf> {
    let root = folder.join("root");
    empty_folder(&root)?;
    for name in ["bin", "sbin", "modules", "host"] {
        fs::create_dir(root.join(name))?;
    }
    fs::copy("/bin/busybox", root.join("bin/busybox")).context("install busybox-static")?;
    for (order, file) in kernel.module_files(MODULES_FOR_HOST_ROOT)?.iter().enumerate() {
        let name = file.file_name().expect("a module is a file").display();
        fs::copy(file, root.join(format!("modules/{order:02}-{name}")))?;
    }
    let scripts = [
        ("init", include_str!("init.sh").into()),
        // The kernel calls this when it wants a module.
        ("sbin/modprobe", on_host_root(&["/sbin/modprobe", "-d", &kernel.root.to_string_lossy()])),
        ("bin/command", on_host_root(command)),
    ];
    for (name, text) in scripts {
        fs::write(root.join(name), text)?;
        fs::set_permissions(root.join(name), fs::Permissions::from_mode(0o755))?;
    }
    let pack = "find . | busybox cpio -o -H newc >../initramfs";
    Command::new("sh").args(["-c", pack]).current_dir(root).read()?;
    Ok(folder.join("initramfs"))
}

/// A script that runs `command` in the host's root, with its own arguments added.
fn on_host_root(command: &[&str]) -> String {
    let words: Vec<_> =
        command.iter().map(|it| format!("'{}'", it.replace('\'', r"'\''"))).collect();
    format!("#!/bin/busybox sh\nexec /bin/busybox chroot /host {} \"$@\"\n", words.join(" "))
}
