//! Makes the JSON that a gate printed the `data` of the attempt's report.

use serde_json::Value;

use super::size::DataSize;
use super::{check_and_encode, rules};
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::report::Report;
use crate::model::spec::Gate;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// Rewrites the report, so that all who read a task's data find it in the usual place. A report that had data of its
/// own is kept beside it. An error with [`Code::InvalidReport`] says what is wrong with what the gate `printed`.
pub fn set_data_from_gate(
    dir: &AttemptDir,
    spec: &AttemptSpec,
    gate: &Gate,
    printed: &[u8],
) -> Result<()> {
    let unfit = |fault: String| Error::new(Code::InvalidReport, fault);
    let data = parse(printed).map_err(unfit)?;
    for schema in gate.schema.iter().chain(&spec.task.output_schema) {
        rules::check_against_schema(Some(&data), schema).map_err(unfit)?;
    }
    let mut report: Report = files::require_json(&dir.report_path())?;
    if report.data.is_some() && !dir.own_report_path().exists() {
        files::copy_if_present(&dir.report_path(), &dir.own_report_path())?;
    }
    report.data = Some(data);
    let encoded = check_and_encode(&report, spec).map_err(unfit)?;
    files::write(&dir.report_path(), &encoded, Durability::Synced)
}

/// The text is measured first, since parsed JSON can take many times its memory.
fn parse(printed: &[u8]) -> Result<Value, String> {
    let not_json = |fault| format!("what it printed is not one JSON value ({fault})");
    serde_json::from_slice::<DataSize>(printed)
        .map_err(not_json)?
        .check()?;
    serde_json::from_slice(printed).map_err(not_json)
}
