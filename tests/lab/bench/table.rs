//! The results, as a Markdown table.

use sysinfo::System;

use crate::environment::Mux;

/// Repeated measurements of one thing.
#[derive(Default, Clone)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// Seconds: the median, and the range that it came from.
    fn describe(&self) -> String {
        let (scale, unit, digits) = if self.median() < 1.0 {
            (1000.0, "ms", 1)
        } else {
            (1.0, "s", 2)
        };
        let extreme =
            |pick: fn(f64, f64) -> f64| self.0.iter().copied().reduce(pick).unwrap() * scale;
        let median = self.median() * scale;
        let least = extreme(f64::min);
        let most = extreme(f64::max);
        format!(
            "{median:.digits$} {unit} ({least:.digits$}–{most:.digits$}, n={})",
            self.0.len()
        )
    }
}

/// One figure, beside its baseline and its target.
pub struct Row {
    work: String,
    place: &'static str,
    figure: String,
    baseline: String,
    ratio: String,
    target: String,
    is_met: Option<bool>,
}

impl Row {
    /// Two times, whose ratio is to be at most `limit`.
    pub fn ratio(
        work: &str,
        mux: Option<Mux>,
        figure: &Samples,
        baseline: (&str, &Samples),
        limit: Option<f64>,
    ) -> Self {
        let ratio = figure.median() / baseline.1.median();
        Self {
            work: work.into(),
            place: mux.map_or("", Mux::name),
            figure: figure.describe(),
            baseline: format!("{}: {}", baseline.0, baseline.1.describe()),
            ratio: format!("{ratio:.2}"),
            target: limit.map_or("none".into(), |limit| format!("≤ {limit}")),
            is_met: limit.map(|limit| ratio <= limit),
        }
    }

    /// Times taken side by side, of whose ratios the median is to be at most `limit`.
    pub fn paired(
        work: &str,
        mux: Mux,
        figure: &Samples,
        baseline: (&str, &Samples),
        limit: f64,
    ) -> Self {
        let mut ratios = Samples(
            figure
                .0
                .iter()
                .zip(&baseline.1.0)
                .map(|(ours, bare)| ours / bare)
                .collect(),
        );
        ratios.0.sort_by(f64::total_cmp);
        let median = ratios.median();
        let quarter = ratios.0.len() / 4;
        let low = ratios.0[quarter];
        let high = ratios.0[ratios.0.len() - 1 - quarter];
        Self {
            ratio: format!("{median:.3} (middle half {low:.2}–{high:.2})"),
            is_met: Some(median <= limit),
            ..Self::ratio(work, Some(mux), figure, baseline, Some(limit))
        }
    }

    /// Two times, of which the figure is to be at least `factor` times as fast.
    pub fn speed_up(
        work: &str,
        mux: Mux,
        figure: &Samples,
        baseline: (&str, &Samples),
        factor: f64,
    ) -> Self {
        let speed_up = baseline.1.median() / figure.median();
        Self {
            ratio: format!("{speed_up:.2} times as fast"),
            target: format!("≥ {factor}"),
            is_met: Some(speed_up >= factor),
            ..Self::ratio(work, Some(mux), figure, baseline, None)
        }
    }

    /// An amount that is to stay under `limit`. `beside` gives it a scale.
    pub fn amount(
        work: &str,
        mux: Mux,
        (figure, limit, unit): (f64, f64, &str),
        beside: (&str, f64),
    ) -> Self {
        Self {
            work: work.into(),
            place: mux.name(),
            figure: format!("{figure:.2}{unit}"),
            baseline: format!("{}: {:.2}{unit}", beside.0, beside.1),
            ratio: String::new(),
            target: format!("< {limit}{unit}"),
            is_met: Some(figure < limit),
        }
    }

    /// A count that is to be at most `limit`, beside that of another way to do the work.
    pub fn count(
        work: &str,
        mux: Mux,
        figure: usize,
        baseline: (&str, usize),
        limit: usize,
    ) -> Self {
        Self {
            work: work.into(),
            place: mux.name(),
            figure: figure.to_string(),
            baseline: format!("{}: {}", baseline.0, baseline.1),
            ratio: format!("{:.2}", figure as f64 / baseline.1 as f64),
            target: format!("≤ {limit}"),
            is_met: Some(figure <= limit),
        }
    }

    pub fn and_nothing_survives(mut self, survivors: usize) -> Self {
        self.figure += &format!(", {survivors} survivors");
        if self.is_met.is_some() {
            self.target += ", no survivor";
        } else {
            self.target = "no survivor".into();
        }
        self.is_met = Some(self.is_met != Some(false) && survivors == 0);
        self
    }

    pub fn print(&self) {
        let Self {
            work,
            place,
            figure,
            baseline,
            ratio,
            target,
            is_met,
        } = self;
        let verdict = match is_met {
            Some(true) => "met",
            Some(false) => "missed",
            None => "",
        };
        println!("| {work} | {place} | {figure} | {baseline} | {ratio} | {target} | {verdict} |");
    }
}

pub fn print_head(is_quick: bool) {
    let machine = System::new_all().unwrap();
    println!(
        "{}, {} cores, {:.0} GB, {}; load {:.1} at the start. Times are medians, with their range.",
        machine
            .cpus()
            .first()
            .map_or("unknown processor", |cpu| cpu.brand()),
        std::thread::available_parallelism().map_or(1, usize::from),
        machine.total_memory() as f64 / 1e9,
        std::env::consts::OS,
        System::load_average().unwrap().one,
    );
    if is_quick || cfg!(debug_assertions) {
        println!("This is a quick run or a debug build: do not quote its figures.");
    }
    println!(
        "\n| Work | In | Figure | Baseline | Ratio | Target | Verdict |\n|---|---|---|---|---|---|---|"
    );
}
