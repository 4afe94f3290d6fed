//! Other people's text: what it may do to a terminal or a log, and what it may have meant.

use std::borrow::Cow;

/// Escapes control characters, and those that reverse the direction of text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// What to say of a class that is a slip of the finger away from a served one. Numbered classes are siblings.
pub fn misspelt_class(class: &str, meant: &str) -> Option<String> {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let most_edits = if meant.len() > 12 { 2 } else { 1 };
    let is_near = class.len().abs_diff(meant.len()) <= most_edits
        && letters(class) != letters(meant)
        && strsim::osa_distance(&class.to_lowercase(), &meant.to_lowercase()) <= most_edits;
    is_near.then(|| format!("\"{class}\" looks like a misspelling of {meant}, and no controller serves it"))
}

#[test]
fn control_characters_are_escaped() {
    assert_eq!(printable("é\u{1b}[2J\nx\u{202e}"), "é\\u{1b}[2J\\nx\\u{202e}");
}
