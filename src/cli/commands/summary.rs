use console::style;

use crate::cli::{Exit, Session, render};
use crate::model::error::{Code, Error, Result};
use crate::model::text::one_line;
use crate::ops::summary::{
    COLUMNS, COMPARISON_COLUMNS, Comparison, RunOverview, markdown, summarize,
};

/// Sum up a run: each task's outcome, verdict, gate, changed lines, time, tokens and cost
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents summary last\n  herdr-subagents summary last --format md > summary.md"
)]
pub struct SummaryArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// How to print it [default: table]
    #[arg(long)]
    format: Option<SummaryFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SummaryFormat {
    /// Aligned columns
    Table,
    /// Markdown, for a pull request or a CI summary
    Md,
}

pub fn run(args: SummaryArgs, session: &Session) -> Result<Exit> {
    if session.out.json && args.format.is_some() {
        let message = "`--json` and `--format` each choose how to print";
        return Err(Error::new(Code::Usage, message).hint("give one of them"));
    }
    let overview = summarize(&session.context()?.project.find_run(&args.run)?)?;
    for warning in &overview.warnings {
        session.out.warning(warning);
    }
    match args.format {
        Some(SummaryFormat::Md) => session.out.result(&overview, markdown),
        Some(SummaryFormat::Table) | None => session.out.result(&overview, table),
    }
    Ok(Exit::Success)
}

fn table(overview: &RunOverview) -> String {
    let mut rows = vec![COLUMNS.map(|name| style(name).dim().to_string()).to_vec()];
    for task in &overview.tasks {
        let mut cells = task.cells(str::to_owned);
        let [_name, outcome, ..] = &mut cells;
        *outcome = render::task_style(task.status)
            .apply_to(&outcome)
            .to_string();
        rows.push(cells.to_vec());
    }
    rows.push(overview.total_cells().to_vec());
    let run = &overview.run;
    let mut text = format!(
        "{} {}  {}\n{}",
        style(one_line(&run.label, 60)).bold(),
        one_line(run.id.short(), 8),
        render::run_status(run.status),
        render::table(&rows).join("\n")
    );
    for comparison in &overview.variants {
        text += &format!("\n\n{}", comparison_table(comparison));
    }
    text
}

fn comparison_table(comparison: &Comparison) -> String {
    let headings = COMPARISON_COLUMNS.map(|name| style(name).dim().to_string());
    let mut rows = vec![headings.to_vec()];
    rows.extend(comparison.rows(str::to_owned).into_iter().map(Vec::from));
    let heading = style(comparison.heading(str::to_owned)).bold();
    format!("{heading}\n{}", render::table(&rows).join("\n"))
}
