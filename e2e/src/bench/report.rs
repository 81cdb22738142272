//! The figures of a run, as a table and as JSON.

use std::fmt;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(skip)]
    scenario: String,
    figures: Vec<Figure>,
}

#[derive(Serialize)]
pub(super) struct Figure {
    scenario: String,
    name: String,
    value: f64,
    unit: &'static str,
    /// The most that it should be.
    target: Option<f64>,
}

impl Report {
    pub(super) fn begin(&mut self, scenario: String) {
        self.scenario = scenario;
    }

    pub(super) fn progress(&self, text: impl fmt::Display) {
        eprintln!("{}: {text}", self.scenario);
    }

    pub(super) fn add(
        &mut self,
        name: impl fmt::Display,
        value: f64,
        unit: &'static str,
    ) -> &mut Figure {
        self.progress(format_args!("  {name}: {value:.2} {unit}"));
        self.figures.push_mut(Figure {
            scenario: self.scenario.clone(),
            name: name.to_string(),
            value,
            unit,
            target: None,
        })
    }
}

impl Figure {
    pub(super) fn at_most(&mut self, target: f64) {
        self.target = Some(target);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.figures.iter().map(|figure| figure.name.len());
        let width = names.max().unwrap_or_default();
        writeln!(
            out,
            "{:10}  {:width$}  {:>9}      TARGET",
            "SCENARIO", "FIGURE", "VALUE"
        )?;
        for Figure {
            scenario,
            name,
            value,
            unit,
            target,
        } in &self.figures
        {
            let outcome = match target {
                Some(target) if value <= target => format!("{target}, met"),
                Some(target) => format!("{target}, MISSED"),
                None => "-".to_owned(),
            };
            writeln!(
                out,
                "{scenario:10}  {name:width$}  {value:9.2} {unit:3}  {outcome}"
            )?;
        }
        Ok(())
    }
}
