//! Finds Markdown's fenced code blocks.

/// The code of each fenced block of `text` that is marked as `language`, in any case. If there is
/// none, the blocks that name no language. A block that is never closed runs to the end.
pub(super) fn fenced_blocks(text: &str, language: &str) -> Vec<String> {
    let (mut marked, mut unmarked) = (Vec::new(), Vec::new());
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let Some(opening) = Fence::of(line) else { continue };
        let closes = |line: &&str| {
            Fence::of(line).is_some_and(|fence| {
                fence.info.is_empty() && fence.marks.starts_with(opening.marks)
            })
        };
        let code = lines.by_ref().take_while(|line| !closes(line));
        let code: Vec<&str> = code.map(|line| &line[indent(line).min(opening.indent)..]).collect();
        match opening.info.split([' ', '\t', ',']).next().unwrap_or_default() {
            "" => unmarked.push(code.join("\n")),
            name if name.eq_ignore_ascii_case(language) => marked.push(code.join("\n")),
            _ => {}
        }
    }
    if marked.is_empty() { unmarked } else { marked }
}

struct Fence<'a> {
    /// Models often indent a block under an item of a list.
    indent: usize,
    marks: &'a str,
    info: &'a str,
}

impl<'a> Fence<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let text = line.trim();
        let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
        let (marks, info) = text.split_at(text.len() - text.trim_start_matches(mark).len());
        let is_inline_code = mark == '`' && info.contains('`');
        (marks.len() >= 3 && !is_inline_code).then(|| Self {
            indent: indent(line),
            marks,
            info: info.trim(),
        })
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}
