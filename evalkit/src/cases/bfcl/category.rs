//! Which rule a file is scored by.

use std::path::Path;

use crate::support::Problem;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Category {
    Simple,
    Multiple,
    Parallel,
    Irrelevance,
    Relevance,
}

impl Category {
    /// As in BFCL, the file's name decides.
    pub(super) fn of(path: &Path) -> Result<Self, Problem> {
        const UNSUPPORTED: [&str; 8] =
            ["multi_turn", "java", "memory", "web_search", "format_", "exec_", "_rest", "_sql"];
        // The first match counts: `parallel_multiple` is parallel.
        const SUPPORTED: [(&str, Category); 5] = [
            ("irrelevance", Category::Irrelevance),
            ("relevance", Category::Relevance),
            ("parallel", Category::Parallel),
            ("multiple", Category::Multiple),
            ("simple", Category::Simple),
        ];
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        if UNSUPPORTED.iter().any(|word| name.contains(word)) {
            return Err(Problem::new("this category of BFCL is not supported").hint(
                "use a single-turn Python file: simple_python, multiple, parallel, \
                 parallel_multiple, irrelevance or live_*",
            ));
        }
        let found = SUPPORTED.iter().find(|(word, _)| name.contains(word));
        found.map(|(_, category)| *category).ok_or_else(|| {
            Problem::new("the file's name does not tell its BFCL category")
                .hint("keep BFCL's name, such as BFCL_v4_simple_python.json")
        })
    }

    pub(super) fn has_answers(self) -> bool {
        !matches!(self, Self::Irrelevance | Self::Relevance)
    }
}
