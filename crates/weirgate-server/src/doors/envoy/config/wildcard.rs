//! Values in which `*` stands for any text, or none.

pub(super) struct Wildcard {
    start: Box<str>,
    between: Vec<Box<str>>,
    end: Box<str>,
}

impl Wildcard {
    /// `None` if `value` has no `*`.
    pub(super) fn new(value: &str) -> Option<Self> {
        let (start, rest) = value.split_once('*')?;
        let (between, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = between.split('*').filter(|piece| !piece.is_empty()).map(Box::from).collect();
        Some(Self { start: start.into(), between, end: end.into() })
    }

    /// Matches each piece at its first occurrence. That leaves the most text for the rest, so it never backtracks.
    pub(super) fn matches(&self, value: &str) -> bool {
        let inside = value.strip_prefix(&*self.start).and_then(|rest| rest.strip_suffix(&*self.end));
        inside
            .and_then(|inside| self.between.iter().try_fold(inside, |rest, piece| Some(rest.split_once(&**piece)?.1)))
            .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_trying_everything(pattern: &[u8], value: &[u8]) -> bool {
        match pattern.split_first() {
            None => value.is_empty(),
            Some((b'*', rest)) => (0..=value.len()).any(|skipped| by_trying_everything(rest, &value[skipped..])),
            Some((first, rest)) => value.first() == Some(first) && by_trying_everything(rest, &value[1..]),
        }
    }

    fn words(alphabet: &str, longest: usize) -> Vec<String> {
        let longer = |words: &Vec<String>| {
            Some(words.iter().flat_map(|word| alphabet.chars().map(move |next| format!("{word}{next}"))).collect())
        };
        std::iter::successors(Some(vec![String::new()]), longer).take(longest + 1).flatten().collect()
    }

    #[test]
    fn every_short_pattern_matches_what_its_definition_says() {
        let values = words("ab", 5);
        for pattern in words("ab*", 5).iter().filter(|pattern| pattern.contains('*')) {
            let wildcard = Wildcard::new(pattern).unwrap();
            for value in &values {
                let expected = by_trying_everything(pattern.as_bytes(), value.as_bytes());
                assert_eq!(wildcard.matches(value), expected, "{pattern} on {value:?}");
            }
        }
    }
}
