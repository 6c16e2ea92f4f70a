//! Which tests a package's source could define, under any features and on any platform.
//!
//! A build would show only the tests of one set of features, so the source is read in its place,
//! with every `cfg` taken as true. Any function counts as a test, and a macro that cannot be seen
//! through may define any test of its module. So a mistake here keeps too much, never too little.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use serde::Deserialize;

use crate::cli::package;
use crate::support::workspace::MANIFEST;
use crate::support::{Problem, text_file};

/// Macros that stand among items, and define no test.
const HARMLESS: [&str; 6] =
    ["main", "thread_local", "task_local", "lazy_static", "criterion_group", "criterion_main"];

const OUR_ATTRIBUTES: [&str; 3] = ["evaluation", "gate", "tool"];

/// Modules that include each other through `#[path]` would never end.
const DEEPEST: usize = 64;

#[derive(Default)]
pub(super) struct Sources {
    /// Each function by its [`key`].
    functions: BTreeSet<String>,
    /// Likewise, each word in an attribute.
    arguments: BTreeSet<String>,
    /// The key of a module that may hold any test, and why.
    doubts: Vec<(String, String)>,
    /// The string literals that could be paths.
    paths: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    src_path: PathBuf,
}

impl Sources {
    /// Reads every target of the package at `root`, and the workspace's libraries, since a program
    /// also runs the evaluations of a library that it links.
    pub(super) fn read(root: &Path) -> Result<Self, Problem> {
        let (mut all, manifest) = (Self::default(), package::manifest(root).unwrap_or_default());
        let own_manifest = root.join(MANIFEST).canonicalize()?;
        let members = metadata(root)?.packages;
        let targets = members.iter().flat_map(|member| &member.targets);
        let libraries = targets.filter(|it| it.kind.iter().any(|kind| kind.ends_with("lib")));
        let mut known = BTreeSet::from_iter(libraries.map(|it| it.name.replace('-', "_")));
        known.extend(["alloc", "core", "std", "self", "evalkit"].map(String::from));
        for member in members {
            let is_own = member.manifest_path.canonicalize().is_ok_and(|it| it == own_manifest);
            for Target { name, kind, src_path } in member.targets {
                let kind = kind.first().map_or("", String::as_str);
                let is_library = kind.ends_with("lib");
                if !is_own && !is_library {
                    continue;
                }
                let mut reader = Reader::default();
                reader.file(&src_path, src_path.parent().unwrap_or(root), &[])?;
                let tables = manifest.get(kind).and_then(|it| it.as_array_of_tables());
                let has_libtest = matches!(kind, "test" | "bench")
                    && !manifest.get(kind).is_some_and(|it| it.is_array())
                    && !tables.into_iter().flatten().any(|table| {
                        table.get("name").and_then(|it| it.as_str()) == Some(&name)
                            && table.contains_key("harness")
                    });
                let has_other_main = has_libtest || reader.found.functions.contains("main");
                let may_be_evaluations = !is_library && kind != "proc-macro" && !has_other_main;
                if may_be_evaluations || reader.names_an_evaluation {
                    all.functions.append(&mut reader.found.functions);
                    all.arguments.append(&mut reader.found.arguments);
                    all.doubts.append(&mut reader.found.doubts);
                    for name in reader.linked.iter().filter(|name| !known.contains(*name)) {
                        let why = format!("the crate `{name}` may define it");
                        all.doubts.push((String::new(), why));
                    }
                    all.paths.append(&mut reader.found.paths);
                }
            }
        }
        Ok(all)
    }

    pub(super) fn defines(&self, test: &str) -> bool {
        self.functions.contains(&key_of_test(test))
    }

    /// Why `test` may exist though no function has its name.
    pub(super) fn doubt(&self, test: &str) -> Option<&str> {
        let test = key_of_test(test);
        let of_module = self.doubts.iter().find(|(module, _)| test.starts_with(module));
        let is_named = self.arguments.contains(&test);
        of_module.map(|(_, why)| &**why).or(is_named.then_some("an attribute has that name in it"))
    }

    /// Whether the code names a file of this name.
    pub(super) fn mentions(&self, file: &Path) -> bool {
        self.paths.iter().any(|path| Path::new(path).file_name() == file.file_name())
    }
}

fn metadata(root: &Path) -> Result<Metadata, Problem> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["metadata", "--no-deps", "--offline", "--format-version", "1"])
        .current_dir(root)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot run `cargo metadata`: {error}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout)
        .map_err(|_| format!("`cargo metadata` failed: {}", complaint.trim()).into())
}

/// A function's path, in which a suite's title equals the module that is named after it.
fn key(modules: &[impl AsRef<str>], function: &str) -> String {
    let loose = |name: &str| name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let modules = modules.iter().map(|module| loose(module.as_ref()) + "::");
    modules.chain([function.to_lowercase()]).collect()
}

fn key_of_test(test: &str) -> String {
    let mut path: Vec<_> = test.split("::").collect();
    let function = path.pop().unwrap_or_default();
    key(&path, function)
}

/// Reads one crate.
#[derive(Default)]
struct Reader {
    found: Sources,
    names_an_evaluation: bool,
    /// The crates that it names only to have them linked.
    linked: Vec<String>,
}

/// Where some tokens stand.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    modules: &'a [String],
    /// Where `mod name;` looks, and where a `#[path]` on it starts.
    folders: (&'a Path, &'a Path),
    is_among_items: bool,
}

impl Reader {
    fn file(&mut self, file: &Path, folder: &Path, modules: &[String]) -> Result<(), Problem> {
        let text = text_file::read_to_string(file).map_err(|why| why.in_file(file))?;
        let tokens = text.parse().ok().filter(|_| modules.len() < DEEPEST);
        let tokens = tokens.ok_or_else(|| Problem::new("cannot be read as Rust").in_file(file))?;
        let folders = (folder, file.parent().unwrap_or(folder));
        self.tokens(tokens, Place { file, modules, folders, is_among_items: true })
    }

    fn tokens(&mut self, tokens: TokenStream, place: Place) -> Result<(), Problem> {
        use TokenTree::{Group, Ident, Literal, Punct};
        let tokens = Vec::from_iter(tokens);
        let name_of = |ident: &proc_macro2::Ident| ident.to_string().replace("r#", "");
        let (mut rest, mut paths, mut is_in_a_value) = (&tokens[..], Vec::new(), false);
        while !rest.is_empty() {
            let mut taken = 1;
            match rest {
                [Ident(word), Ident(name), body, ..] if word == "mod" => {
                    self.module(&name_of(name), body, &std::mem::take(&mut paths), place)?;
                    taken = 3;
                }
                [Ident(word), Ident(name), ..] if word == "fn" => {
                    self.found.functions.insert(key(place.modules, &name_of(name)));
                }
                [Ident(name), Punct(bang), Group(input), ..] if bang.as_char() == '!' => {
                    let name = name_of(name);
                    self.names_an_evaluation |= name == "main";
                    if name == "describe" && self.suite(input.stream(), place)? {
                        taken = 3;
                    } else if place.is_among_items && !is_in_a_value && !HARMLESS.contains(&&*name)
                    {
                        let why = format!("`{name}!` in {} may define it", place.file.display());
                        self.found.doubts.push((key(place.modules, ""), why));
                    }
                }
                [Punct(hash), Group(attribute), ..] if hash.as_char() == '#' => {
                    let words = words_in(attribute.stream());
                    self.names_an_evaluation |= words.iter().any(|word| word == "evaluation");
                    paths.extend(paths_in(attribute.stream()));
                    // An attribute can copy its item under the names that it is given.
                    if !words.first().is_some_and(|name| OUR_ATTRIBUTES.contains(&&**name)) {
                        self.found.arguments.extend(words.iter().map(|it| key(place.modules, it)));
                    }
                }
                [Ident(first), Ident(second), Ident(third), last, ..]
                    if first == "extern" && second == "crate"
                        || first == "use" && third == "as" && last.to_string() == "_" =>
                {
                    self.linked.push(name_of(if first == "use" { second } else { third }));
                }
                [Group(group), ..] => {
                    self.tokens(group.stream(), Place { is_among_items: false, ..place })?;
                    is_in_a_value &= group.delimiter() != Delimiter::Brace;
                }
                [Punct(sign), ..] if matches!(sign.as_char(), '=' | ';') => {
                    is_in_a_value = sign.as_char() == '=';
                }
                [Ident(word), Ident(next), ..] if word == "evaluation" && next == "as" => {
                    self.names_an_evaluation = true;
                }
                [Literal(literal), ..] => {
                    self.found.paths.extend(text_of(literal).filter(|text| text.contains('.')));
                }
                _ => {}
            }
            rest = &rest[taken..];
        }
        Ok(())
    }

    /// `paths` are those of its `#[path]` attributes, which may each be under a `cfg_attr`.
    fn module(
        &mut self,
        name: &str,
        body: &TokenTree,
        paths: &[String],
        place: Place,
    ) -> Result<(), Problem> {
        let modules = &[place.modules, &[name.to_owned()]].concat();
        let usual = place.folders.0.join(name);
        let given = paths.iter().map(|path| place.folders.1.join(path));
        if let TokenTree::Group(body) = body {
            let folder = given.into_iter().next().unwrap_or(usual);
            let folders = (&*folder, &*folder);
            return self.tokens(body.stream(), Place { modules, folders, ..place });
        }
        let given = given.map(|file| (file.parent().unwrap_or(&usual).to_owned(), file));
        let usual =
            [usual.with_extension("rs"), usual.join("mod.rs")].map(|it| (usual.clone(), it));
        let files = Vec::from_iter(given.chain(usual).filter(|(_, file)| file.is_file()));
        if files.is_empty() {
            let why = format!("the file of `mod {name}` in {} is missing", place.file.display());
            self.found.doubts.push((key(modules, ""), why));
        }
        files.iter().try_for_each(|(folder, file)| self.file(file, folder, modules))
    }

    /// Reads the input of a `describe!`, and says whether it could.
    fn suite(&mut self, input: TokenStream, place: Place) -> Result<bool, Problem> {
        let mut input = Vec::from_iter(input);
        input.pop_if(|last| matches!(last, TokenTree::Punct(_)));
        let [TokenTree::Literal(title), options @ .., TokenTree::Group(body)] = &input[..] else {
            return Ok(false);
        };
        let Some(title) = text_of(title) else { return Ok(false) };
        self.tokens(options.iter().cloned().collect(), Place { is_among_items: false, ..place })?;
        let words =
            title.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty());
        let folder = place.folders.0.join(Vec::from_iter(words).join("_").to_lowercase());
        let modules = &[place.modules, &[title]].concat();
        let place = Place { modules, folders: (&folder, &folder), ..place };
        self.tokens(body.stream(), place).map(|()| true)
    }
}

/// The text of a string literal, unless it has an escape that stands for another character.
fn text_of(literal: &proc_macro2::Literal) -> Option<String> {
    let written = literal.to_string();
    let text = written.split_once('"')?.1.rsplit_once('"')?.0.replace("\\\"", "\"");
    Some(text).filter(|text| !text.contains('\\'))
}

fn words_in(tokens: TokenStream) -> Vec<String> {
    let words = |token| match token {
        TokenTree::Ident(ident) => vec![ident.to_string()],
        TokenTree::Group(group) => words_in(group.stream()),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(words).collect()
}

/// Each `path = ".."` of an attribute, at any depth.
fn paths_in(attribute: TokenStream) -> Vec<String> {
    let tokens = Vec::from_iter(attribute);
    let at = |start: usize| match &tokens[start..] {
        [TokenTree::Ident(key), _, TokenTree::Literal(path), ..] if key == "path" => {
            Vec::from_iter(text_of(path))
        }
        [TokenTree::Group(inner), ..] => paths_in(inner.stream()),
        _ => Vec::new(),
    };
    (0..tokens.len()).flat_map(at).collect()
}
