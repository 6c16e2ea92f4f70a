//! The variants that a test runs under: those in its code, and what `--set` and `--stress` add.

use std::path::Path;

use evalkit_providers::ToolChoice;
use serde_json::{Map, Value, json};

use crate::context::{StressKind, Tool, Variant};
use crate::model::config::{Config, read_settings, read_system_prompt};
use crate::results::record::VariantRecord;
use crate::support::Problem;
use crate::support::text::closest;

/// The limit on a test's variants. Each has a recording and a line in every table, and `--set`
/// multiplies them.
const MOST_VARIANTS: usize = 64;

/// What `--set` can set.
const KEYS: [&str; 10] = [
    "temperature",
    "top_p",
    "max_tokens",
    "seed",
    "stop",
    "reasoning_effort",
    "parallel_tool_calls",
    "tool_choice",
    "system",
    "tools",
];

/// The variants that flags ask for.
#[derive(Default)]
pub(crate) struct FlaggedVariants {
    /// One for each combination of the values of `--set`.
    set: Vec<Variant>,
    stress: Vec<Variant>,
}

/// One of a test's variants.
pub(super) struct PlannedVariant {
    pub(super) variant: Variant,
    pub(super) record: VariantRecord,
    /// The code states changes for it, so it is a mistake if no request has them.
    pub(super) must_reach: bool,
}

impl FlaggedVariants {
    /// Reads the values of `--set` and `--stress`. Files are looked for in `root`.
    pub(crate) fn new(set: &[String], stress: &[String], root: &Path) -> Result<Self, Problem> {
        let (mut flagged, mut keys) = (Self::default(), Vec::new());
        for text in set {
            let place = format!("--set {text}");
            let (key, values) = read_set(text, root).map_err(|why| why.place(&place))?;
            if keys.contains(&key) {
                let problem = Problem::new(format!("`--set` is given twice for `{key}`"));
                return Err(problem.hint("put all its values in one, between commas"));
            }
            keys.push(key);
            flagged.set = cross(&flagged.set, &values)?;
        }
        let built_in = StressKind::BUILT_IN.map(|(name, _)| name);
        for name in stress.iter().map(|name| name.trim()) {
            if name != "all" && !built_in.contains(&name) {
                return Err(unknown("kind of stress", name, &[&built_in[..], &["all"]].concat()));
            }
        }
        let is_wanted =
            |kind: &&str| stress.iter().any(|name| [*kind, "all"].contains(&name.trim()));
        flagged.stress = built_in.into_iter().filter(is_wanted).map(Variant::stress).collect();
        Ok(flagged)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.stress.is_empty()
    }

    /// All the variants of a test whose code has `declared` and offers `tools`; none if it is to run
    /// only as it is written.
    pub(super) fn with(
        &self,
        declared: Vec<Variant>,
        tools: &[Tool],
    ) -> Result<Vec<PlannedVariant>, Problem> {
        declared.iter().try_for_each(|variant| check(variant, tools))?;
        let (mut compared, mut own_stresses, mut has_changes) =
            (Vec::new(), Vec::new(), Vec::new());
        for variant in declared {
            if !variant.is_plain() {
                has_changes.push(variant.name.clone());
            }
            match variant.stress {
                Some(_) => own_stresses.push(variant),
                None => {
                    compared.push(Variant { declared_as: Some(variant.name.clone()), ..variant })
                }
            }
        }
        let mut compared = cross(&compared, &self.set)?;
        if compared.is_empty() && !(own_stresses.is_empty() && self.stress.is_empty()) {
            // A stress is measured against the test as it is written, which must pass too.
            compared.push(Variant::new(""));
        }

        let plan = |variant: Variant, only_reported: bool| PlannedVariant {
            record: VariantRecord {
                name: Some(variant.name.clone()).filter(|name| !name.is_empty()),
                stress: variant.stress.is_some(),
                only_reported,
            },
            must_reach: variant.stress.is_none()
                && variant.declared_as.as_ref().is_some_and(|name| has_changes.contains(name)),
            variant,
        };
        let under =
            |stress: &Variant| Variant { name: stress.name.clone(), ..compared[0].and(stress) };
        let mut all = Vec::new();
        for variant in &compared {
            all.push(plan(variant.clone(), false));
        }
        for stress in &own_stresses {
            all.push(plan(under(stress), false));
        }
        // A stress that only the flag names is reported, and is no part of the verdict.
        for stress in &self.stress {
            if own_stresses.iter().all(|own| own.name != stress.name) {
                all.push(plan(under(stress), true));
            }
        }
        refuse_namesakes(&all).map(|()| all)
    }
}

impl PlannedVariant {
    /// Refuses a setting that `extra_body` would overrule, since nothing would then be compared.
    pub(super) fn check_reaches(&self, model: &str, config: &Config) -> Result<(), Problem> {
        let provider = model.split_once(':').map_or(model, |(provider, _)| provider);
        let Some(own) = config.providers.get(provider) else { return Ok(()) };
        let settings = json!(self.variant.settings);
        let mut keys = settings.as_object().into_iter().flat_map(Map::keys);
        let Some(key) = keys.find(|key| fixes(&own.extra_body, key)) else { return Ok(()) };
        let name = &self.variant.name;
        let what = format!(
            "the variant `{name}` sets `{key}`, but the `extra_body` of `{provider}` overrules it"
        );
        Err(Problem::new(what).hint("take it out of `extra_body`; `[settings]` can give a default"))
    }
}

/// Whether `body` holds `setting` at any depth, under any protocol's name for it.
fn fixes(body: &Map<String, Value>, setting: &str) -> bool {
    let others: &[_] = match setting {
        "top_p" => &["topP"],
        "max_tokens" => {
            &["max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"]
        }
        "stop" => &["stop_sequences", "stopSequences"],
        "reasoning_effort" => {
            &["effort", "think", "thinkingLevel", "thinkingBudget", "budget_tokens"]
        }
        "tool_choice" => &["functionCallingConfig"],
        "parallel_tool_calls" => &["disable_parallel_tool_use"],
        _ => &[],
    };
    body.iter().any(|(key, value)| {
        key == setting
            || others.contains(&key.as_str())
            || value.as_object().is_some_and(|fields| fixes(fields, setting))
    })
}

/// Each of `first` with each of `second`, or whichever is not empty.
fn cross(first: &[Variant], second: &[Variant]) -> Result<Vec<Variant>, Problem> {
    let count = first.len().max(1) * second.len().max(1);
    if count > MOST_VARIANTS {
        let what = format!("that makes {count} variants, and a test can have {MOST_VARIANTS}");
        return Err(Problem::new(what).hint("compare fewer values in one run"));
    }
    if first.is_empty() || second.is_empty() {
        return Ok([first, second].concat());
    }
    let both =
        |a: &Variant, b: &Variant| Variant { name: format!("{},{}", a.name, b.name), ..a.and(b) };
    Ok(first.iter().flat_map(|a| second.iter().map(move |b| both(a, b))).collect())
}

/// A variant's name is in the name of its recording, and some file systems ignore case.
fn refuse_namesakes(all: &[PlannedVariant]) -> Result<(), Problem> {
    let mut names = std::collections::HashSet::new();
    match all
        .iter()
        .map(|planned| &planned.variant.name)
        .find(|name| !names.insert(name.to_lowercase()))
    {
        Some(name) => {
            Err(Problem::new(format!("two variants are called `{name}`"))
                .hint("rename or remove one"))
        }
        None => Ok(()),
    }
}

fn check(variant: &Variant, tools: &[Tool]) -> Result<(), Problem> {
    let name = &variant.name;
    if name.trim().is_empty() || name.len() > 80 || name.contains(char::is_control) {
        let what = format!("{name:?} cannot name a variant");
        return Err(Problem::new(what).hint("use a few words on one line, such as \"terse\""));
    }
    if variant.stress == Some(StressKind::Own) && variant.edits.is_empty() {
        return Err(unknown("kind of stress", name, &StressKind::BUILT_IN.map(|(name, _)| name)));
    }
    let place = format!("the variant `{name}`");
    let numbers = [
        ("temperature", variant.settings.temperature),
        ("top_p", variant.settings.top_p),
        ("max_tokens", variant.settings.max_tokens.map(f64::from)),
    ];
    for (key, number) in numbers.into_iter().filter_map(|(key, number)| Some((key, number?))) {
        setting(key, &number.to_string()).map(drop).map_err(|why| why.place(key).place(&place))?;
    }
    let offered: Vec<_> =
        variant.tools.as_deref().unwrap_or(tools).iter().map(Tool::name).collect();
    if let Some(twice) = offered.iter().enumerate().find(|(at, name)| offered[..*at].contains(name))
    {
        return Err(Problem::new(format!("two tools are called `{}`", twice.1)).place(&place));
    }
    // Without tools of its own the evaluation may get them from rows or an agent.
    let mut described = variant.descriptions.iter().map(|(tool, _)| tool.as_str());
    match described.find(|tool| !offered.is_empty() && !offered.contains(tool)) {
        Some(tool) => Err(unknown("tool", tool, &offered).place(&place)),
        None => Ok(()),
    }
}

fn unknown(kind: &str, name: &str, known: &[&str]) -> Problem {
    let hint = match closest(name, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("choose from {}", known.join(", ")),
    };
    Problem::new(format!("there is no {kind} `{name}`")).hint(hint)
}

/// Reads `KEY=VALUE,VALUE` into a variant for each value.
fn read_set<'a>(text: &'a str, root: &Path) -> Result<(&'a str, Vec<Variant>), Problem> {
    let form = "write it as in `--set temperature=0,0.7`";
    let (key, values) =
        text.split_once('=').ok_or_else(|| Problem::new("it has no values").hint(form))?;
    let key = key.trim();
    if !KEYS.contains(&key) {
        return Err(unknown("setting", key, &KEYS));
    }
    let variant = |value: &str| {
        let named = Variant::new(format!("{key}={value}"));
        let file = root.join(value);
        Ok(match key {
            _ if value.is_empty() => return Err(Problem::new("a value is empty").hint(form)),
            "system" => named.system(read_system_prompt(&file).map_err(|why| {
                why.in_file(&file)
                    .hint("name the files that hold the prompts: `--set system=a.txt,b.txt`")
            })?),
            "tools" => named.tools(Tool::load(&file).map_err(Problem::new)?),
            "tool_choice" => named.tool_choice(match value {
                "auto" => ToolChoice::Auto,
                "none" => ToolChoice::None,
                "required" => ToolChoice::Required,
                tool => ToolChoice::Tool(tool.to_owned()),
            }),
            _ => Variant { settings: setting(key, value)?, ..named },
        })
    };
    Ok((key, values.split(',').map(str::trim).map(variant).collect::<Result<_, _>>()?))
}

/// One setting, checked as in `evalkit.toml`.
fn setting(key: &str, text: &str) -> Result<evalkit_providers::Settings, Problem> {
    let value = match key {
        "stop" => json!([text]),
        "reasoning_effort" => json!(text),
        _ => serde_json::from_str::<Value>(text)
            .ok()
            .filter(|value| !value.is_null())
            .or_else(|| Some(json!(text.parse::<f64>().ok().filter(|number| number.is_finite())?)))
            .unwrap_or(json!(text)),
    };
    read_settings(json!({key: value}))
}
