//! A machine that sees the host's files, runs one command and turns itself off.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{initramfs, kernel::Kernel};

pub(super) const QEMU: &str = "qemu-system-x86_64";
/// Ends a machine whose kernel has hung.
const TIME_LIMIT: &str = "60m";
/// A clock that counts instructions, so that a host which is busy or stalls runs no test out of time.
const COUNTED_TIME: [&str; 2] = ["-icount", "shift=3"];
/// What `init.sh` prints last if the command succeeded.
const SUCCESS: &str = "vm-test: exit status 0";

/// Boots one with no network card, and shows its serial line until it is off.
pub(super) fn passes(kernel: &Kernel, command: &[&str]) -> Result<bool> {
    let mut machine = qemu(kernel, command, "")?
        .args(COUNTED_TIME)
        .args(["-nic", "none", "-serial", "stdio"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start QEMU")?;
    let mut passed = false;
    for line in BufReader::new(machine.stdout.take().expect("it is piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        println!("{line}");
        passed |= line == SUCCESS;
    }
    let status = machine.wait()?;
    ensure!(status.success(), "QEMU failed, or ran for more than {TIME_LIMIT}: {status}");
    Ok(passed)
}

/// One whose command has QEMU's stdin, stdout and stderr. Its `eth0` is the device `tap0` of the
/// network namespace that QEMU is started in.
pub(super) fn linked(kernel: &Kernel, command: &[&str], in_real_time: bool) -> Result<Command> {
    let mut machine = qemu(kernel, command, "LINKED=yes")?;
    machine
        .args(COUNTED_TIME.iter().filter(|_| !in_real_time))
        .args(["-chardev", "file,id=log,path=/dev/stderr,append=on", "-serial", "chardev:log"])
        .args(["-chardev", "stdio,id=pipe,signal=off", "-device", "virtio-serial-pci"])
        .args(["-device", "virtserialport,chardev=pipe"])
        .args(["-netdev", "tap,id=link,ifname=tap0,script=no,downscript=no"])
        .args(["-device", "virtio-net-pci,netdev=link,romfile="]);
    Ok(machine)
}

/// The kernel hands `variables` on to `init.sh`.
fn qemu(kernel: &Kernel, command: &[&str], variables: &str) -> Result<Command> {
    let folder = env::current_exe()?.with_file_name(format!("vm-{}", kernel.release));
    let host_root = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap";
    // Guards against other programs on the same processor only cost an emulator time.
    let options = format!("console=ttyS0 quiet panic=-1 mitigations=off {variables}");
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", TIME_LIMIT, QEMU])
        // Emulation works everywhere, also where KVM is missing or hangs.
        .args(["-accel", "tcg", "-smp", "1", "-m", "2G", "-virtfs", host_root])
        .args(["-nodefaults", "-no-reboot", "-display", "none", "-append", &options, "-kernel"])
        .arg(kernel.image())
        .arg("-initrd")
        .arg(initramfs::build(kernel, command, &folder)?);
    Ok(qemu)
}
