//! The manual's links lead somewhere, and it stays short enough to read.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

/// The text of a page outside its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut links, mut broken) = (0, Vec::new());
    for page in [pages_in(""), pages_in("docs")].concat() {
        for after_the_text in prose(&page).split("](").skip(1) {
            let link = after_the_text.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists()
                && (anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor));
            if !is_found {
                broken.push(format!("{}: {link}", page.display()));
            }
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_manual_has_at_most_21_000_words() {
    let words_in = |page: &PathBuf| fs::read_to_string(page).unwrap().split_whitespace().count();
    let words: usize = pages_in("docs").iter().map(words_in).sum();
    assert!(words <= 21_000, "it has {words}; move the finer rules to rustdoc");
}
