//! What was wrong with the input: lines that were skipped, and lines that came late.

use super::entry::{Location, SkipReason};
use super::input::Input;
use super::output::count;
use super::privacy;

#[derive(Default)]
pub struct InputProblems {
    pub skipped: u64,
    pub first_skipped: Option<SkippedLine>,
    pub late: u64,
    pub first_late: Option<Location>,
    /// Files with no line at all, as a log has just after rotation.
    pub empty: Vec<usize>,
}

pub struct SkippedLine {
    pub location: Location,
    pub cause: SkipReason,
    /// The start of the line, up to anything that may be a credential.
    pub excerpt: String,
}

impl InputProblems {
    pub fn skip(&mut self, location: Location, cause: SkipReason, line: &[u8]) {
        self.skipped += 1;
        if self.first_skipped.as_ref().is_none_or(|first| location < first.location) {
            self.first_skipped = Some(SkippedLine { location, cause, excerpt: privacy::excerpt(line) });
        }
    }

    pub fn note_late(&mut self, location: Location) {
        self.late += 1;
        self.first_late.get_or_insert(location);
    }

    pub fn warnings(&self, inputs: &[Input]) -> Vec<String> {
        let lines = |number| if number == 1 { "1 line".into() } else { format!("{} lines", count(number)) };
        let skipped = (self.first_skipped.as_ref())
            .map(|first| format!("skipped {}, first {}", lines(self.skipped), first.describe(inputs)));
        let late = self.first_late.map(|first| {
            let (lines, first) = (lines(self.late), first.describe(inputs));
            format!("{lines} came too late to be sorted, first {first}: raise --reorder, or give each file by name")
        });
        let empty = self.empty.iter().map(|file| format!("{} is empty", inputs[*file].name));
        skipped.into_iter().chain(late).chain(empty).collect()
    }
}

impl SkippedLine {
    pub fn describe(&self, inputs: &[Input]) -> String {
        let shown = if self.excerpt.is_empty() { String::new() } else { format!("\n  {}", self.excerpt) };
        format!("{}: {}{shown}", self.location.describe(inputs), privacy::printable(&self.cause))
    }
}

impl Location {
    pub fn describe(self, inputs: &[Input]) -> String {
        format!("{}:{}", inputs[self.file].name, self.line)
    }
}
