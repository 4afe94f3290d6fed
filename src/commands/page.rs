//! Text for people. Everything that goes on a page is escaped, so no object can act on the terminal.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::LazyLock;

use clap::builder::styling::{AnsiColor, Style};
use regex::Regex;

use crate::model::printable;

pub const WIDTH: usize = 100;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ALARM: Style = BAD.bold();

static DIGEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("([0-9a-f]{8})[0-9a-f]{24}").expect("the pattern is valid"));

pub struct Page {
    text: String,
    colour: bool,
    /// Goes before every line.
    pub margin: &'static str,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour, margin: "" }
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn line(&mut self, style: Style, text: impl AsRef<str>) {
        self.spans(&[(style, text.as_ref())]);
    }

    /// One line in several styles.
    pub fn spans(&mut self, spans: &[(Style, &str)]) {
        self.text += self.margin;
        for (style, text) in spans.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if self.colour { *style } else { PLAIN };
            self.text += &format!("{style}{}{style:#}", printable(text));
        }
        self.blank();
    }

    pub fn fits(&self, parts: &[&str]) -> bool {
        parts.iter().chain([&self.margin]).map(|part| part.chars().count()).sum::<usize>() <= WIDTH
    }

    /// Breaks `text` between words. `first` goes before its first line, and `rest` before the others.
    pub fn wrapped(&mut self, first: &str, rest: &str, style: Style, text: impl AsRef<str>) {
        let (mut lead, mut line) = (first, String::new());
        for word in text.as_ref().split(' ') {
            if !line.is_empty() && !self.fits(&[lead, &line, word]) {
                self.spans(&[(PLAIN, lead), (style, line.trim_end())]);
                (lead, line) = (rest, String::new());
            }
            line.extend([word, " "]);
        }
        self.spans(&[(PLAIN, lead), (style, line.trim_end())]);
    }

    /// Like `wrapped`, but a command after `run: ` stays whole, on a line of its own.
    pub fn advice(&mut self, first: &str, rest: &str, style: Style, text: &str) {
        match text.split_once("run: ") {
            Some((words, command)) => {
                self.wrapped(first, rest, style, format!("{words}run:"));
                self.line(STRONG, format!("{rest}  {command}"));
            }
            None => self.wrapped(first, rest, style, text),
        }
    }

    pub fn paragraph(&mut self, style: Style, text: impl AsRef<str>) {
        self.wrapped("", "", style, text);
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Cuts the UIDs and hashes in generated names to eight digits.
pub fn shortened(text: &str) -> Cow<'_, str> {
    DIGEST.replace_all(text, "$1…")
}

/// Cuts somebody's text to what a message can bear.
pub fn clipped(text: &str) -> Cow<'_, str> {
    const LONGEST: usize = 200;
    text.char_indices().nth(LONGEST).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

pub fn counted(count: usize, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first few items, and how many more there are.
pub fn sample<T: Display>(items: &[T]) -> String {
    const SHOWN: usize = 3;
    match items.len() {
        count if count > SHOWN + 1 => format!("{} and {} more", joined(&items[..SHOWN]), count - SHOWN),
        _ => joined(items),
    }
}

#[test]
fn only_the_page_itself_may_colour() {
    let page = |colour| {
        let mut page = Page::new(colour);
        page.line(BAD, "a\u{1b}[2J\nb");
        page.to_string()
    };
    assert_eq!(page(false), "a\\u{1b}[2J\\nb\n");
    assert_eq!(page(true), "\u{1b}[31ma\\u{1b}[2J\\nb\u{1b}[0m\n");
}
