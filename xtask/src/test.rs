//! Every check that CI makes, the cheapest first.

use anyhow::Result;

use crate::{
    ebpf,
    shell::{Run, cargo},
    tools,
};

const PROFILE: &str = "--profile=checks";

pub(crate) fn everything() -> Result<()> {
    tools::ensure_programs(&[tools::FOR_BUILDING, tools::FOR_TESTING].concat())?;
    tools::ensure_linters()?;
    cargo(["fmt", "--all", "--check"]).run()?;
    ebpf::check()?;
    cargo(["clippy", PROFILE, "--locked", "--workspace", "--all-targets"])
        .args(["--", "--deny", "warnings"])
        .run()?;

    // Tests that need root are marked as ignored, with that reason. They send dense traffic or
    // make a cluster, so they take turns.
    let mut tests = cargo(["test", PROFILE, "--locked", "--workspace"]);
    tests.args(["--", "--include-ignored", "--test-threads=1"]);
    if !tools::is_root() {
        eprintln!("The tests load eBPF programs and make namespaces, so they run under sudo.");
        let runner = r#"target.'cfg(all())'.runner = ["sudo", "--preserve-env=PATH,LAB_ENGINE"]"#;
        let args: Vec<_> = tests.get_args().map(ToOwned::to_owned).collect();
        tests = cargo(["--config", runner]);
        tests.args(args);
    }
    tests.run()
}
