//! What was wrong with the input: lines that were skipped, and lines that came late.

use super::entry::{Cause, Place};
use super::input::Input;
use super::output::count;
use super::privacy;

#[derive(Default)]
pub struct Flaws {
    pub skipped: u64,
    pub first_skipped: Option<SkippedLine>,
    pub late: u64,
    pub first_late: Option<Place>,
    /// Files with no line at all, as a log has just after rotation.
    pub empty: Vec<usize>,
}

pub struct SkippedLine {
    pub place: Place,
    pub cause: Cause,
    /// As much of its start as is safe to show.
    pub excerpt: String,
}

impl Flaws {
    pub fn skip(&mut self, place: Place, cause: Cause, line: &[u8]) {
        self.skipped += 1;
        if self.first_skipped.as_ref().is_none_or(|first| place < first.place) {
            self.first_skipped = Some(SkippedLine { place, cause, excerpt: privacy::excerpt(line) });
        }
    }

    pub fn note_late(&mut self, place: Place) {
        self.late += 1;
        self.first_late.get_or_insert(place);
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
        format!("{}: {}{shown}", self.place.describe(inputs), privacy::printable(&self.cause))
    }
}

impl Place {
    pub fn describe(self, inputs: &[Input]) -> String {
        format!("{}:{}", inputs[self.file].name, self.line)
    }
}
