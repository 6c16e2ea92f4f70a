//! Rows in YAML: a list, or one row in each document.
//!
//! An alias shares its node, so what a file expands to is measured before any of it is built.
//! That is why this reads the parser's events itself. serde-saphyr, which has the same parser, plays
//! an anchor's events again at each alias: it takes minutes to find that a small file expands past
//! the limit. Its options also cannot keep `+4712` or the id `1.10` as typed.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use evalkit_providers::long_integer;
use granit_parser::{ErrorKind, Event, Parser, ScanError, Tag};
use serde_json::{Map, Number, Value};

use super::json;
use super::limits::{self, MAX_DEPTH, MAX_EXPANDED, MAX_ROW, MAX_VALUES, MAX_YAML_NODES};
use crate::support::Problem;

/// What a node counts towards the limits, besides its text.
const NODE_SIZE: usize = 16;

struct Node {
    content: Content,
    /// In bytes, with every alias expanded.
    size: usize,
    /// Itself and all inside it but keys, with every alias expanded.
    values: usize,
    depth: usize,
}

enum Content {
    /// Text whose type is told from how it looks.
    Plain(String),
    Text(String),
    List(Vec<Placed>),
    /// Keys and values in turn.
    Map(Vec<Placed>),
}

/// A node, and the line on which it or its alias is written.
type Placed = (u64, Arc<Node>);

pub(super) struct YamlRows(VecDeque<Placed>);

impl YamlRows {
    pub(super) fn new(text: &str) -> Result<Self, Problem> {
        let mut rows = VecDeque::new();
        for (line, document) in parse(text)? {
            match &document.content {
                Content::List(items) => rows.extend(items.iter().cloned()),
                _ => rows.push_back((line, document)),
            }
        }
        rows.retain(|(_, row)| !matches!(&row.content, Content::Plain(text) if is_null(text)));
        let mut total = 0;
        for (line, row) in &rows {
            if row.size > MAX_ROW {
                return Err(limits::row_too_large().hint(ALIASES_COUNT).at(*line));
            }
            if row.values > MAX_VALUES {
                return Err(limits::too_many_values().hint(ALIASES_COUNT).at(*line));
            }
            if row.depth > MAX_DEPTH {
                return Err(limits::too_deep().at(*line));
            }
            total += row.size;
            if total > MAX_EXPANDED {
                let message = format!("the rows are over the limit of {} MiB", MAX_EXPANDED >> 20);
                return Err(Problem::new(message).hint(ALIASES_COUNT).at(*line));
            }
        }
        Ok(Self(rows))
    }

    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Value)>, Problem> {
        let Some((line, row)) = self.0.pop_front() else { return Ok(None) };
        let mut row = expand(&row)?;
        long_integer::round_bounds(&mut row);
        Ok(Some((line, row)))
    }
}

const ALIASES_COUNT: &str = "each alias counts as all that it stands for";

/// The root of each document.
fn parse(text: &str) -> Result<Vec<Placed>, Problem> {
    let mut anchors: HashMap<usize, Arc<Node>> = HashMap::new();
    // The line, anchor and earlier siblings of each list or map that has not ended.
    let mut open: Vec<(u64, usize, Vec<Placed>)> = Vec::new();
    let (mut nodes, mut count) = (Vec::new(), 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text))?;
        let line = span.start.line() as u64;
        refuse_custom(event.tag()).map_err(|why| why.at(line))?;
        let (line, anchor, node) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push((line, anchor_id, std::mem::take(&mut nodes)));
                if open.len() > MAX_DEPTH + 1 {
                    return Err(limits::too_deep().at(line));
                }
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some((line, anchor, siblings)) = open.pop() else { continue };
                let children = std::mem::replace(&mut nodes, siblings);
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let node = collection(children, is_list);
                if node.depth > MAX_DEPTH + 1 {
                    return Err(limits::too_deep().at(line));
                }
                (line, anchor, Arc::new(node))
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.map_or(!style.is_plain(), |tag| {
                    !matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null" | "merge"))
                });
                let (size, text) = (NODE_SIZE + value.len(), value.into_owned());
                let content = if is_text { Content::Text(text) } else { Content::Plain(text) };
                (line, anchor_id, Arc::new(Node { content, size, values: 1, depth: 0 }))
            }
            Event::Alias { anchor_id, .. } => {
                let inside = || Problem::new("an alias is inside what it stands for").at(line);
                (line, 0, Arc::clone(anchors.get(&anchor_id).ok_or_else(inside)?))
            }
            _ => continue,
        };
        count += 1;
        if count > MAX_YAML_NODES {
            let message = format!("the file is over the limit of {MAX_YAML_NODES} keys and values");
            return Err(Problem::new(message).hint("JSONL has no such limit").at(line));
        }
        if anchor != 0 {
            anchors.insert(anchor, Arc::clone(&node));
        }
        nodes.push((line, node));
    }
    Ok(nodes)
}

fn collection(mut children: Vec<Placed>, is_list: bool) -> Node {
    let size = children.iter().map(|(_, child)| child.size).fold(NODE_SIZE, usize::saturating_add);
    let depth = 1 + children.iter().map(|(_, child)| child.depth).max().unwrap_or(0);
    let inside = children.iter().rev().step_by(if is_list { 1 } else { 2 });
    let values = inside.map(|(_, child)| child.values).fold(1, usize::saturating_add);
    children.shrink_to_fit();
    let content = if is_list { Content::List(children) } else { Content::Map(children) };
    Node { content, size, values, depth }
}

fn syntax_error(error: &ScanError, text: &str) -> Problem {
    use ErrorKind::*;
    let line = error.marker().line() as u64;
    let problem = Problem::new(format!("invalid YAML: {}", error.info()));
    let is_tab = matches!(
        error.kind(),
        TabNotAllowed
            | TabInBlockIndentation
            | TabAtBlockScalarStart
            | TabInIndentation
            | TabInPlainScalar
    );
    // The parser blames a tab on the value before it.
    let mut onwards = (1..).zip(text.lines()).skip_while(|(number, _)| *number < line);
    match onwards.find(|(_, text)| text.trim_start_matches(' ').starts_with('\t')) {
        Some((line, _)) if is_tab => problem.hint("indent with spaces").at(line),
        _ if matches!(error.kind(), MappingValueNotAllowed) => {
            problem.hint("put text that holds `: ` in quotes, and check the indentation").at(line)
        }
        _ => problem.at(line),
    }
}

/// A tag such as `!include` asks for something that would silently not be done.
fn refuse_custom(tag: Option<&Tag>) -> Result<(), Problem> {
    match tag.filter(|tag| tag.is_custom()) {
        Some(tag) => Err(Problem::new(format!("the tag `{}` is not supported", tag.original()))
            .hint("put text that starts with `!` in quotes")),
        None => Ok(()),
    }
}

fn expand(node: &Node) -> Result<Value, Problem> {
    match &node.content {
        Content::Plain(text) => Ok(resolve(text)),
        Content::Text(text) => Ok(text.as_str().into()),
        Content::List(items) => items.iter().map(|(_, item)| expand(item)).collect(),
        Content::Map(children) => expand_map(children).map(Value::Object),
    }
}

fn expand_map(children: &[Placed]) -> Result<Map<String, Value>, Problem> {
    let (mut object, mut merged) = (Map::new(), Vec::new());
    for [(line, key), (_, node)] in children.as_chunks().0 {
        let value = expand(node)?;
        let key = match &key.content {
            Content::Plain(key) if key == "<<" => {
                let sources = if let Value::Array(list) = value { list } else { vec![value] };
                merged.extend(sources.into_iter().map(|source| (*line, source)));
                continue;
            }
            Content::Plain(key) | Content::Text(key) => key,
            _ => {
                let problem = Problem::new("a key must be text");
                return Err(problem.hint("put text that starts with `{` in quotes").at(*line));
            }
        };
        let value = match &node.content {
            // `1.10` and `1.1` are different ids.
            Content::Plain(text) if key == "id" && value.is_f64() => text.as_str().into(),
            _ => value,
        };
        if object.insert(key.clone(), value).is_some() {
            let hint = "does a new row lack its `- `?";
            return Err(json::duplicate_key(key).hint(hint).at(*line));
        }
    }
    for (line, source) in merged {
        let Value::Object(fields) = source else {
            return Err(Problem::new("`<<` merges only maps").at(line));
        };
        for (key, value) in fields {
            object.entry(key).or_insert(value);
        }
    }
    Ok(object)
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// Numbers are JSON's, so that `02134`, `+4712345678` and `12:30` stay text, as does `no`.
fn resolve(text: &str) -> Value {
    let is_numeric = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let number = || is_numeric.then(|| long_integer::parse(text).ok())?;
    let fraction = || Number::from_f64(text.parse().ok().filter(|_| is_bare_fraction(text))?);
    match text {
        _ if is_null(text) => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => number().or_else(|| fraction().map(Value::Number)).unwrap_or_else(|| text.into()),
    }
}

fn is_bare_fraction(text: &str) -> bool {
    text.trim_start_matches('-').starts_with('.')
}
