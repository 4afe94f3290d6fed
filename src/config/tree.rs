//! YAML and JSON documents as trees that keep each scalar's text and each node's line.
//!
//! serde would turn `1.10` and `0123` into numbers, and lose the lines. A document is one array of small slots, in the
//! order of the text, and an alias points at its anchor's slot. So memory follows the size of the text; what a later
//! walk would cost is bounded here.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle};

/// Schemas in custom resource definitions reach about half of this.
const DEEPEST: usize = 128;
/// Limits on values: those written in one document, and the [`Extent::size`] of all that a file's aliases stand for.
const LARGEST_DOCUMENT: usize = 8_000_000;
const MOST_ALIASED: usize = 1_000_000;
/// The text that counts as much as a value.
const BYTES_PER_VALUE: usize = 64;

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Copy)]
pub struct Node<'t> {
    document: &'t Document,
    index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content<'t> {
    Null,
    Text(&'t str),
    List,
    Map,
}

#[derive(Default)]
struct Document {
    slots: Vec<Slot>,
    /// Every scalar, end to end.
    text: String,
}

/// A scalar spans a part of the text, a list or map the slots inside it, and an alias starts at its anchor's slot. The
/// limits keep all of these within 32 bits.
#[derive(Clone, Copy)]
struct Slot {
    shape: Shape,
    line: u32,
    start: u32,
    end: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Null,
    Plain,
    Quoted,
    List,
    /// Keys and values in turn.
    Map,
    Alias,
}

impl<'t> Node<'t> {
    fn at(document: &'t Document, index: usize) -> Self {
        let slot = document.slots[index];
        Self { document, index: if slot.shape == Shape::Alias { slot.start as usize } else { index } }
    }

    fn slot(self) -> Slot {
        self.document.slots[self.index]
    }

    /// Counted from 1.
    pub fn line(self) -> usize {
        self.slot().line as usize
    }

    pub fn content(self) -> Content<'t> {
        let Slot { shape, start, end, .. } = self.slot();
        match shape {
            Shape::Null | Shape::Alias => Content::Null,
            Shape::Plain | Shape::Quoted => Content::Text(&self.document.text[start as usize..end as usize]),
            Shape::List => Content::List,
            Shape::Map => Content::Map,
        }
    }

    pub fn text(self) -> Option<&'t str> {
        if let Content::Text(text) = self.content() { Some(text) } else { None }
    }

    /// Whether it is text without quotes or a tag, which others may read as a number or a boolean.
    pub fn is_plain(self) -> bool {
        self.slot().shape == Shape::Plain
    }

    /// How many values are written inside it. An alias counts as one.
    pub fn size(self) -> usize {
        let Slot { shape, start, end, .. } = self.slot();
        if matches!(shape, Shape::List | Shape::Map) { (end - start) as usize } else { 0 }
    }

    fn children(self, shape: Shape) -> impl Iterator<Item = Self> {
        let (document, slot) = (self.document, self.slot());
        let mut next = if slot.shape == shape { slot.start } else { slot.end };
        std::iter::from_fn(move || {
            let index = (next < slot.end).then_some(next as usize)?;
            let child = document.slots[index];
            next = if matches!(child.shape, Shape::List | Shape::Map) { child.end } else { next + 1 };
            Some(Self::at(document, index))
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(Shape::List)
    }

    /// A map's keys and values as they are written, merge keys included.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(Shape::Map);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// A map's keys and values, with merge keys resolved. Of two equal keys, the later one holds.
    pub fn entries(self) -> Vec<(Self, Self)> {
        let mut entries = Vec::new();
        self.visit_entries(&mut |key, value| entries.push((key, value)));
        entries
    }

    pub fn get(self, key: &str) -> Option<Self> {
        let mut found = None;
        self.visit_entries(&mut |known, value| found = (known.text() == Some(key)).then_some(value).or(found));
        found
    }

    fn visit_entries(self, visit: &mut impl FnMut(Self, Self)) {
        let is_merge = |(key, _): &(Self, Self)| key.text() == Some("<<");
        for (_, value) in self.pairs().filter(is_merge) {
            let maps: Vec<Self> = value.items().chain([value]).filter(|it| it.content() == Content::Map).collect();
            maps.into_iter().rev().for_each(|map| map.visit_entries(visit));
        }
        self.pairs().filter(|pair| !is_merge(pair)).for_each(|(key, value)| visit(key, value));
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { line: self.line(), message: message.into() }
    }
}

/// Hands over one document at a time, so that only one is in memory.
pub fn read_documents(text: &str, mut visit: impl FnMut(Node<'_>) -> Result<(), Fault>) -> Result<(), Fault> {
    let (mut builder, mut lines_before) = (Builder::default(), 0);
    for part in json_values(text).unwrap_or_else(|| vec![text]) {
        builder.read(part, lines_before, &mut visit)?;
        lines_before += part.matches('\n').count();
    }
    Ok(())
}

/// Each JSON value is YAML, but several in a row are not.
fn json_values(text: &str) -> Option<Vec<&str>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        values.push(text.get(start..stream.byte_offset())?);
        start = stream.byte_offset();
    }
    Some(values)
}

/// What is known of a node while its document is read.
#[derive(Clone, Copy)]
struct Extent {
    index: usize,
    /// The parser numbers anchors from 1.
    anchor: usize,
    /// How many values it holds with every alias expanded, and how deep.
    size: usize,
    height: usize,
}

#[derive(Default)]
struct Builder {
    document: Document,
    /// The lists and maps whose end has not come yet.
    open: Vec<Extent>,
    anchors: HashMap<usize, Extent>,
    aliased: usize,
}

impl Builder {
    fn read(
        &mut self,
        text: &str,
        lines_before: usize,
        visit: &mut impl FnMut(Node<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for event in Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }) {
            let (event, span) = event.map_err(|error| Fault {
                line: lines_before + error.marker().line(),
                message: format!("is not valid YAML or JSON: {}", error.info()),
            })?;
            let line = lines_before + span.start.line();
            let Some(finished) = self.take(event, line).map_err(|message| Fault { line, message })? else { continue };
            if finished.anchor != 0 {
                self.anchors.insert(finished.anchor, finished);
            }
            if let Some(parent) = self.open.last_mut() {
                parent.size += finished.size;
                parent.height = parent.height.max(finished.height + 1);
            } else {
                self.anchors = HashMap::new();
                visit(Node::at(&std::mem::take(&mut self.document), 0))?;
            }
        }
        Ok(())
    }

    /// The node that this event completes, if any.
    fn take(&mut self, event: Event<'_>, line: usize) -> Result<Option<Extent>, String> {
        let Document { slots, text } = &mut self.document;
        let index = slots.len();
        let mut push = |shape, start: usize, end: usize| {
            slots.push(Slot { shape, line: line as u32, start: start as u32, end: end as u32 });
        };
        let finished = match event {
            Event::Scalar(value, style, anchor, tag) => {
                let shape = match style {
                    ScalarStyle::Plain if ["", "~", "null", "Null", "NULL"].contains(&&*value) => Shape::Null,
                    ScalarStyle::Plain if tag.is_none() => Shape::Plain,
                    _ => Shape::Quoted,
                };
                push(shape, text.len(), text.len() + value.len());
                text.push_str(&value);
                Some(Extent { index, anchor, size: 1 + value.len() / BYTES_PER_VALUE, height: 0 })
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                push(if matches!(event, Event::MappingStart(..)) { Shape::Map } else { Shape::List }, index + 1, 0);
                self.open.push(Extent { index, anchor, size: 1, height: 1 });
                None
            }
            Event::SequenceEnd | Event::MappingEnd => self.open.pop().inspect(|it| slots[it.index].end = index as u32),
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor).ok_or("has an alias inside its own anchor")?;
                push(Shape::Alias, target.index, 0);
                self.aliased += target.size;
                Some(Extent { index, anchor: 0, ..*target })
            }
            _ => None,
        };
        if self.open.len() + finished.map_or(0, |node| node.height) > DEEPEST {
            Err(format!("nests deeper than the limit of {DEEPEST} levels"))
        } else if self.aliased > MOST_ALIASED {
            Err(format!("has aliases that expand past the limit of {MOST_ALIASED} values"))
        } else if slots.len() > LARGEST_DOCUMENT {
            Err(format!("has a document past the limit of {LARGEST_DOCUMENT} values; split it"))
        } else {
            Ok(finished)
        }
    }
}
