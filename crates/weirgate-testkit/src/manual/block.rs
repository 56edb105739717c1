//! A fenced block, and the commands in it.

/// A fenced block of a page.
#[derive(Debug)]
pub struct Block {
    /// The page and the line of the opening fence, such as `docs/policy.md:5`.
    pub place: String,
    /// The first word of the fence.
    pub language: String,
    /// What is between the fences.
    pub text: String,
    marks: Vec<String>,
}

/// A command in a `sh` or `console` block.
#[derive(Debug)]
pub struct Typed {
    /// What the reader types, without the prompt.
    pub command: String,
    /// The lines that a `console` block shows under it.
    pub output: String,
}

impl Block {
    pub(super) fn new(page: &str, line: usize, fence: &str, text: &str) -> Self {
        let mut words = fence.split_whitespace().map(String::from);
        let language = words.next().unwrap_or_default();
        Self { place: format!("{page}:{line}"), language, text: text.into(), marks: words.collect() }
    }

    /// Whether the fence has this word after its language.
    pub fn has(&self, mark: &str) -> bool {
        self.marks.iter().any(|word| word == mark)
    }

    /// The page that it is on.
    pub fn page(&self) -> &str {
        self.place.rsplit_once(':').map_or(&self.place, |(page, _)| page)
    }

    /// The value of `name=value` in the fence.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.marks.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// Every line of a `sh` block, or each line of a `console` block that starts with `$ `.
    pub fn commands(&self) -> Vec<Typed> {
        let prompt = if self.language == "console" { "$ " } else { "" };
        let mut commands: Vec<Typed> = Vec::new();
        for line in self.text.replace("\\\n", "").lines() {
            match (line.strip_prefix(prompt), commands.last_mut()) {
                (Some(command), _) => commands.push(Typed { command: command.into(), output: String::new() }),
                (None, Some(last)) => last.output.extend([line, "\n"]),
                (None, None) => panic!("{}: a console block must start with a command", self.place),
            }
        }
        commands
    }
}
