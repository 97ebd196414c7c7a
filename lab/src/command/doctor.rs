//! `lab doctor`

use lab_driver::{
    host::{Finding, findings},
    run::RunError,
};

use crate::{
    driver::drive,
    exit::{Exit, Outcome},
    output::print,
};

pub(crate) fn execute() -> Outcome {
    let mut all_ok = true;
    for Finding { name, ok, detail, fix } in findings() {
        all_ok &= ok;
        line(ok, &name, &detail)?;
        if let Some(fix) = fix {
            print(format!("{:25}fix: {fix}", ""))?;
        }
    }
    const TRIAL: &str = "probe and gate";
    match drive(async |lab| Ok(lab.try_out().await))? {
        Ok(setting) => line(true, TRIAL, &format!("work in a container of {setting}"))?,
        Err(error @ RunError::Interrupted) => return Err(error.into()),
        Err(error) => {
            all_ok = false;
            line(false, TRIAL, &error.with_causes())?;
        }
    }
    Ok(if all_ok { Exit::Success } else { Exit::Broke })
}

fn line(ok: bool, name: &str, detail: &str) -> std::io::Result<()> {
    print(format!("{:5}{name:20}{detail}", if ok { "ok" } else { "FAIL" }))
}
