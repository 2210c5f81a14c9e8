//! Reads reports back, from text or JSON. A logger may have put anything before each line.

use jzon::JsonValue;

/// Each stack's key in JSON, and its heading in text. That of the call that noticed the bug has none.
pub const STACKS: [(&str, &str); 3] =
    [("frames", ""), ("freed_at", "freed at"), ("allocated_at", "allocated at")];

/// The line above a stack that only came upon the bug.
pub const BYSTANDER: &str = "  this stack is a bystander's: the bug came earlier, and may be elsewhere";

/// The kinds that are only ever found afterwards, unless a fault or a checked call stops them.
const DAMAGE: [&str; 4] = ["heap overflow", "heap underflow", "write after free", "stray write"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// Empty for code that is in no file.
    pub module: String,
    pub offset: u64,
    pub build_id: Option<String>,
}

impl Frame {
    /// Reads a line that ends `#3 /usr/bin/server+0x1a2b3`, and gives the depth too.
    pub fn of_line(line: &str) -> Option<(usize, Self)> {
        let (rest, offset) = line.trim_end().rsplit_once("+0x")?;
        let offset = u64::from_str_radix(offset, 16).ok()?;
        rest.match_indices('#').find_map(|(at, _)| {
            let (depth, module) = rest[at + 1..].split_once(' ')?;
            Some((depth.parse().ok()?, Self { module: module.into(), offset, build_id: None }))
        })
    }

    /// The same, also after `ravelin symbolize` has added a name.
    fn of_named_line(line: &str) -> Option<Self> {
        let offset_at = line.find("+0x")?;
        let end = line[offset_at..].find(' ').map_or(line.len(), |space| offset_at + space);
        Self::of_line(line).or_else(|| Self::of_line(&line[..end])).map(|(_, frame)| frame)
    }

    pub fn of_json(frame: &JsonValue) -> Option<Self> {
        Some(Self {
            module: frame["module"].as_str().unwrap_or_default().into(),
            offset: u64::from_str_radix(frame["offset"].as_str()?.strip_prefix("0x")?, 16).ok()?,
            build_id: frame["build_id"].as_str().map(Into::into),
        })
    }
}

#[derive(Clone, Default)]
pub struct Report {
    pub bug: String,
    pub message: String,
    pub program: Option<String>,
    /// Text from version 0.1 has none.
    pub fingerprint: Option<String>,
    pub count: u64,
    pub is_bystander: bool,
    /// These three are read from JSON only.
    pub size: Option<u64>,
    pub offset: Option<i64>,
    pub operation: Option<String>,
    /// In the order of [`STACKS`].
    pub stacks: [Vec<Frame>; 3],
}

impl Report {
    pub fn of_json(json: &JsonValue) -> Self {
        let text = |key: &str| json[key].as_str().map(String::from);
        Self {
            bug: text("bug").unwrap_or_default(),
            message: text("message").unwrap_or_default(),
            program: text("program"),
            fingerprint: text("fingerprint"),
            count: json["count"].as_u64().unwrap_or(1),
            is_bystander: json["bystander"].as_bool().unwrap_or_else(|| {
                // The first release does not say.
                DAMAGE.iter().any(|bug| json["bug"] == *bug)
                    && json["operation"] != "the access"
                    && !json["message"].to_string().contains("about to be")
            }),
            size: json["size"].as_u64(),
            offset: json["offset"].as_i64(),
            operation: text("operation"),
            stacks: STACKS.map(|(key, _)| json[key].members().filter_map(Frame::of_json).collect()),
        }
    }

    /// Whether it says where the block was allocated.
    pub fn has_origin(&self) -> bool {
        !self.stacks[2].is_empty()
    }

    /// Whether both are about one kind of bug, and blocks of one size or one origin.
    pub fn is_like(&self, other: &Self) -> bool {
        self.bug == other.bug
            && (self.size == other.size || self.has_origin() && self.stacks[2] == other.stacks[2])
    }

    /// The lines before the stacks.
    pub fn head(&self) -> String {
        let offset = self.offset.map(|offset| format!("at offset {offset}"));
        let noticed = self.operation.as_ref().map(|operation| {
            format!("noticed {} {operation}", if operation == "the access" { "at" } else { "in" })
        });
        let lines = [Some(format!("{}: {}", self.bug, self.message)), offset, noticed];
        lines.iter().flatten().map(|line| printable(line)).collect::<Vec<_>>().join("\n  ") + "\n"
    }
}

/// If `line` ends in a JSON report: what comes before it, and the report.
pub fn split_json(line: &str) -> Option<(&str, JsonValue)> {
    line.match_indices('{').take(8).find_map(|(at, _)| {
        let json = jzon::parse(&line[at..]).ok()?;
        (json["bug"].is_string() && json["frames"].is_array()).then_some((&line[..at], json))
    })
}

/// Which of [`STACKS`] a line of text announces.
pub fn heading(line: &str) -> Option<usize> {
    let heading = line.trim_end().strip_suffix(':')?;
    STACKS.iter().position(|(_, name)| !name.is_empty() && heading.ends_with(name))
}

/// Puts reports together from the lines of a log.
#[derive(Default)]
pub struct Reader {
    /// A first line, which is a report's only if `noticed` follows.
    announced: Option<Report>,
    open: Option<Report>,
    stack: usize,
}

impl Reader {
    /// Returns a report once it is whole.
    pub fn feed(&mut self, line: &str) -> Option<Report> {
        if let Some((_, json)) = split_json(line) {
            return Some(Report::of_json(&json));
        } else if let Some(frame) = Frame::of_named_line(line) {
            self.open.as_mut()?.stacks[self.stack].push(frame);
        } else if let Some((_, rest)) = line.split_once("  fingerprint ") {
            let (fingerprint, rest) = rest.split_once(", count ")?;
            let (count, program) = rest.split_once(", program ")?;
            let (fingerprint, program) = (Some(fingerprint.into()), Some(program.trim_end().into()));
            return Some(Report { fingerprint, program, count: count.parse().ok()?, ..self.open.take()? });
        } else if let Some((bug, message)) =
            line.rsplit_once("ravelin: ").and_then(|(_, rest)| rest.split_once(": "))
        {
            let (bug, message) = (bug.into(), message.trim_end().into());
            self.announced = Some(Report { bug, message, count: 1, ..Report::default() });
        } else if line.contains(" noticed ") && self.announced.is_some() {
            self.stack = 0;
            return std::mem::replace(&mut self.open, self.announced.take());
        } else if line.contains(BYSTANDER.trim_start()) {
            self.open.as_mut()?.is_bystander = true;
        } else if let Some(stack) = heading(line) {
            self.stack = stack;
        }
        None
    }

    pub fn finish(self) -> Option<Report> {
        self.open
    }
}

/// Text from a log or from another process, made unable to drive a terminal or to forge a line.
pub fn printable(text: &str) -> String {
    let show =
        |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() };
    text.chars().map(show).collect()
}
