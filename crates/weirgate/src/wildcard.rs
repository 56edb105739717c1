//! Text in which `*` stands for any run of characters.

/// The pieces between the stars, of which there is at least one.
#[derive(Clone, Debug)]
pub struct Wildcard(Vec<Box<str>>);

impl Wildcard {
    /// A pattern with no `*` fits nothing.
    pub fn new(pattern: &str) -> Self {
        Self(pattern.split('*').map(Box::from).collect())
    }

    /// Matches each piece at its first occurrence. That leaves the most text for the rest, so it never backtracks.
    pub fn fits(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return false };
        let between = text.strip_prefix(&**first).and_then(|rest| rest.strip_suffix(&**last));
        between
            .and_then(|rest| middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(&**piece)?.1)))
            .is_some()
    }
}

impl std::fmt::Display for Wildcard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("*"))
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
            let wildcard = Wildcard::new(pattern);
            for value in &values {
                let expected = by_trying_everything(pattern.as_bytes(), value.as_bytes());
                assert_eq!(wildcard.fits(value), expected, "{pattern} on {value:?}");
            }
        }
    }
}
