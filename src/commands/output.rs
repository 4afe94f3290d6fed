//! What commands write to the terminal. `println!` panics on a closed pipe, so nothing uses it.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use serde::Serialize;

use super::page::Page;
use crate::telemetry::wants_colour;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn present<T: Serialize>(format: Format, report: &T, draw: fn(&mut Page, &T)) -> io::Result<()> {
    match format {
        Format::Json => print(format_args!("{}\n", serde_json::to_string_pretty(report)?)),
        Format::Text => show(|page| draw(page, report)),
    }
}

pub fn show(draw: impl FnOnce(&mut Page)) -> io::Result<()> {
    let mut page = Page::new(colour());
    draw(&mut page);
    print(page)
}

/// Writes to standard output. A reader that has gone, as `head` does, is not an error.
pub fn print(text: impl Display) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout().lock());
    match write!(output, "{text}").and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes a line to standard error. A failure there has nowhere to be reported.
pub fn note(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Whether standard output may be coloured.
pub fn colour() -> bool {
    wants_colour(&io::stdout())
}

/// A line on a terminal that says what a command is waiting for. It goes when this is dropped.
pub struct Status(usize);

impl Status {
    pub fn show(text: &str) -> Self {
        let is_shown = io::stderr().is_terminal() && write!(io::stderr(), "{text}\r").is_ok();
        Self(if is_shown { text.chars().count() } else { 0 })
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        if self.0 > 0 {
            write!(io::stderr(), "{}\r", " ".repeat(self.0)).ok();
        }
    }
}
