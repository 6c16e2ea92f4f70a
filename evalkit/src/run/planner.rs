//! Works out what a run will do, and checks all that can be checked before any request.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::cases::CaseSource;
use super::expected_calls::{CallCounter, tools_named_by};
use super::filter::Rows;
use super::hooks::Scope;
use super::models::RunModels;
use super::plan::{Column, Plan, PlannedTest};
use super::recorded::{Questions, Recorded};
use super::settle::{self, SliceSizes};
use super::variants::PlannedVariant;
use super::{Refusal, RunOptions, Test};
use crate::context::{Defaults, Tool};
use crate::model::config::Config;
use crate::model::recording::{self, Access, Recording, Subject};
use crate::model::{AnswerSource, SelectedModel};
use crate::registry::{Hook, Options, When};
use crate::results::record::{ColumnId, Gate, Mode, NO_MODEL, TestRecord};
use crate::results::store::StoredRun;
use crate::results::summary::check_gate;
use crate::support::owner::Use;
use crate::support::{Problem, stable_hash, unwind};
use crate::trace::SafeTools;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

impl Plan {
    /// Needs a runtime to be entered, since options are the user's code.
    pub(crate) fn new(
        options: &RunOptions,
        selected: Vec<(Test, Rows)>,
        resumed: Option<&StoredRun>,
    ) -> Result<Self, Refusal> {
        let config = Config::load(&options.root)?;
        let mut warnings = Vec::new();
        let models = RunModels::new(options, &config, &mut warnings)?;
        #[cfg(feature = "mcp")]
        match options.header.mode {
            _ if models.agents.iter().all(|agent| agent.live.is_none()) => {
                recording::tool_list::use_tool_lists(
                    recording::folder(&options.root),
                    Access::Read,
                );
            }
            Mode::Record | Mode::Rerecord if !options.is_dry_run => {
                recording::tool_list::use_tool_lists(
                    recording::folder(&options.root),
                    Access::Replace,
                );
            }
            _ => {}
        }
        let mut header = options.header.clone();
        header.settings.extend(models.settings());
        header.settings.insert("sampling".to_owned(), json!(config.settings));

        let mut planner =
            Planner { options, resumed, config, models, scopes: IndexMap::new(), warnings };
        let mut tests = Vec::new();
        for (index, (test, rows)) in selected.into_iter().enumerate() {
            tests.push(planner.plan(index, test, rows)?);
        }
        let Planner { models, config, scopes, warnings, .. } = planner;
        let scopes = scopes.into_values().map(|(hooks, tests)| Scope::new(hooks, tests)).collect();
        Ok(Self { header, warnings, models, config, tests, scopes, explain: options.explain })
    }
}

/// A variant, if the test has any, and the name that it is recorded under.
type VariantFile<'a> = (Option<&'a PlannedVariant>, Option<&'a str>);

fn files_of(variants: &[PlannedVariant]) -> Vec<VariantFile<'_>> {
    if variants.is_empty() {
        return vec![(None, None)];
    }
    // The first variant that changes nothing replays what the test recorded before it had any.
    let plain = variants.iter().position(|planned| planned.variant.is_plain());
    let numbered = variants.iter().enumerate();
    numbered
        .map(|(at, planned)| {
            (Some(planned), planned.record.name.as_deref().filter(|_| Some(at) != plain))
        })
        .collect()
}

/// A hash of all that bears on a trial beside its case. A resume or a merge is refused if it differs.
/// Stored runs hold it, so the text that is hashed must not change.
fn hash_of_the_setup(
    defaults: &Defaults,
    variants: &[PlannedVariant],
    timeout: Duration,
    Options { should_error, commands, .. }: &Options,
) -> u64 {
    let tools = Vec::from_iter(defaults.tools.iter().map(|tool: &Tool| tool.spec.fingerprint()));
    let should_error = match should_error {
        Some(text) if !text.is_empty() => json!(text),
        other => json!(other.is_some()),
    };
    let mut setup = json!([tools, defaults.system, timeout, should_error]).to_string();
    for planned in variants {
        setup += &json!([planned.record, planned.variant.changes()]).to_string();
    }
    setup.extend(defaults.call_rules.fingerprint().map(|rules| rules.to_string()));
    setup.extend(commands.as_deref());
    stable_hash(&[&setup])
}

struct Planner<'a> {
    options: &'a RunOptions,
    resumed: Option<&'a StoredRun>,
    config: Config,
    models: RunModels,
    /// Each module's suite-wide hooks, and the tests that they serve.
    scopes: IndexMap<&'static str, (Vec<&'static Hook>, Vec<usize>)>,
    warnings: Vec<String>,
}

impl Planner<'_> {
    fn plan(&mut self, index: usize, test: Test, rows: Rows) -> Result<PlannedTest, Refusal> {
        let (run, config) = (self.options, &self.config);
        let blame = |why: Problem| why.place(&test.name).place(test.location());
        let mut options = self.options_of(&test).map_err(blame)?;
        let call_rules = Arc::new(options.calls.clone().into_rules());
        let cases = CaseSource::new(&test.name, &mut options, run, rows, &call_rules)?;
        if cases.is_alone() && test.takes_case {
            let why = Problem::new("the function takes a case, but the evaluation has none");
            return Err(blame(why.hint("add `dataset`, `each` or `traces`")).into());
        }

        // One pass over the cases checks them all before any money is spent, and counts them.
        let mut slice_sizes =
            SliceSizes::new(if run.flags().settle { &options.slices } else { &[] });
        let mut expected_calls = CallCounter::new(run.flags().shard.is_some(), &options.gates);
        let mut questions = Questions::default();
        let has_variants = !options.variants.is_empty() || !run.variants.is_empty();
        let mut expected_tools = IndexSet::new();
        let census = cases.census(|case| {
            if has_variants {
                expected_tools.extend(tools_named_by(case));
            }
            expected_calls.add(case, cases.is_selected(case));
            slice_sizes.add(case);
            run.flags().settle.then(|| questions.add(case));
            let checked = unwind::catch(|| test.code.check(case, &options.tools))?;
            checked.map_err(Problem::new)
        })?;
        if options.shares_state {
            self.models.prefer_one_at_a_time();
        }
        self.models.make_room_for(census.largest, &mut self.warnings);
        let cases = cases.reading_ahead(census.largest);
        for warning in census.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }

        let timeout =
            run.flags().timeout.or(options.timeout).or(config.timeout).unwrap_or(DEFAULT_TIMEOUT);
        let system = options.system.take().or_else(|| config.system.clone());
        // Logged conversations have no requests to change.
        let variants = match (cases.is_production(), std::mem::take(&mut options.variants)) {
            (true, _) => Vec::new(),
            (false, declared) => run.variants.with(declared, &options.tools).map_err(blame)?,
        };
        let defaults = Defaults {
            call_rules,
            tools: std::mem::take(&mut options.tools),
            system,
            settings: config.settings.clone(),
            variant: None,
            expected_tools: expected_tools.into_iter().collect(),
            test_wide: Arc::default(),
            #[cfg(feature = "cli")]
            timeout,
        };
        let setup_hash = hash_of_the_setup(&defaults, &variants, timeout, &options);

        let tests = || Test::all().into_iter().map(|test| test.name).collect();
        let repeats = options.repeats.or(config.repeats).unwrap_or(1);
        let is_metered = |gate: &Gate| gate.metric.starts_with("latency") || gate.metric == "cost";
        let subject = Subject {
            cases: census.cases,
            repeats: repeats.max(1),
            owner: test.owner.clone(),
            root: run.root.clone(),
            masks: options.masks.clone(),
            is_metered: options.gates.iter().any(is_metered),
            tests,
        };
        let files = files_of(&variants);
        let recorded = Recorded::find(
            run,
            &test.name,
            &Vec::from_iter(files.iter().map(|file| file.1)),
            &cases,
        )?;
        let is_filtered = census.wanted < census.cases;
        let agents = self.agents_of(&recorded, cases.is_production(), is_filtered);
        if let Some((owner, usage)) = test.owner.as_ref().zip(self.use_of_recordings(&agents)) {
            recorded.check_owner(owner, usage)?;
        }
        let columns = self.columns(
            &test.name,
            &subject,
            &options,
            (defaults, &agents, &files),
            cases.is_production(),
        )?;

        let scopes = self.join_scopes(index, &test);
        let models: IndexSet<_> = columns.iter().map(|column| column.id.model.clone()).collect();
        let mut record = TestRecord {
            name: test.name.clone(),
            models: models.into_iter().collect(),
            variants: variants.into_iter().map(|planned| planned.record).collect(),
            repeats: run.flags().repeats.unwrap_or(repeats),
            cases: census.cases,
            selected: census.selected,
            filtered: is_filtered,
            fingerprint: format!("{:016x}-{setup_hash:016x}", census.hash),
            gates: options.gates,
            slices: options.slices,
            production: cases.is_production(),
            score_each_call: options.score_each_call,
            // Until a resume has played every trial again, the earlier verdicts must not stand.
            awaits_end: !scopes.is_empty() || self.resumed.is_some(),
            settle: None,
            expected_calls: expected_calls.finish(),
            owner: test.owner.clone(),
            masks: options.masks.patterns(),
        };
        let questions = questions.hash();
        if run.flags().settle {
            let replayed = if run.header.mode == Mode::Replay { &record.models[..] } else { &[] };
            let of_recordings = recorded.forbids_settling(replayed, &questions);
            let plan = settle::plan(run, &record, self.resumed, slice_sizes, of_recordings);
            record.settle = Some(plan.map_err(Problem::from)?);
            self.warn_of_a_full_run(&record);
        }
        Ok(PlannedTest {
            test,
            record,
            cases,
            columns: columns.into_iter().map(Arc::new).collect(),
            timeout,
            should_error: options.should_error,
            unchecked: options.unchecked,
            first_mistake: Once::new(),
            first_change: Once::new(),
            tool_names: Mutex::default(),
            holds: AtomicU64::new(1 + u64::from(self.options.flags().audit)),
            awaited: AtomicUsize::new(1 + scopes.len()),
            scopes,
            pace: None,
            questions,
        })
    }

    /// The test's options, with the flags over them and `evalkit.toml` beneath.
    fn options_of(&self, test: &Test) -> Result<Options, Problem> {
        let (run, config) = (self.options, &self.config);
        let mut options = read_options(test)?;
        options.gates.iter().try_for_each(check_gate)?;
        options.calls = run.calls.over(&options.calls).over(&config.calls);
        if options.ignores_effects {
            options.calls.safe_tools.get_or_insert(SafeTools::NONE);
        }
        options.masks.extend(&run.masks);
        options.masks.extend(&config.masks);
        Ok(options)
    }

    /// The models under test: those that the user named, or else those that are recorded. There is
    /// always one, since a test that calls no model still needs a column for its results.
    fn agents_of(
        &mut self,
        recorded: &Recorded,
        is_production: bool,
        is_filtered: bool,
    ) -> Vec<SelectedModel> {
        let mut agents = match &self.models.agents[..] {
            _ if is_production => Vec::new(),
            [] => {
                let models = recorded.models(is_filtered, &mut self.warnings);
                models.into_iter().map(SelectedModel::replayed).collect()
            }
            named => named.to_vec(),
        };
        if agents.is_empty() {
            agents.push(SelectedModel::replayed(NO_MODEL));
        }
        agents
    }

    fn use_of_recordings(&self, agents: &[SelectedModel]) -> Option<Use> {
        match self.options.header.mode {
            Mode::Live if agents.iter().all(|agent| agent.live.is_some()) => None,
            Mode::Live | Mode::Replay => Some(Use::Read),
            Mode::Record | Mode::Rerecord => Some(Use::Write),
        }
    }

    /// The summary also says why a test could not stop early, but only after it has been paid for.
    fn warn_of_a_full_run(&mut self, test: &TestRecord) {
        let is_paid = self.options.header.mode != Mode::Replay && test.selected > 1;
        let reason = test.settle.as_ref().and_then(|plan| plan.in_full.as_ref());
        if let Some(reason) = reason.filter(|_| is_paid) {
            self.warnings.push(format!("`{}` will run in full, since {reason}", test.name));
        }
    }

    fn columns(
        &self,
        test: &str,
        subject: &Subject,
        options: &Options,
        (defaults, agents, variants): (Defaults, &[SelectedModel], &[VariantFile<'_>]),
        is_production: bool,
    ) -> Result<Vec<Column>, Problem> {
        let folder = &recording::folder(&self.options.root);
        let column =
            |agent: SelectedModel, test_wide, planned: Option<&PlannedVariant>, recorded_as| {
                if let Some(planned) = planned.filter(|_| agent.live.is_some()) {
                    planned.check_reaches(&agent.name, &self.config)?;
                }
                let access = match self.options.header.mode {
                    Mode::Live if agent.live.is_some() => None,
                    Mode::Live | Mode::Replay => Some(Access::Read),
                    Mode::Record => Some(Access::Extend),
                    Mode::Rerecord => Some(Access::Replace),
                };
                let recording = access.map(|access| {
                    Recording::open(folder, &agent.name, (test, recorded_as), access)
                });
                let source = AnswerSource {
                    agent,
                    recording: recording
                        .transpose()?
                        .map(|opened| Arc::new(opened.of(subject.clone()))),
                    received: None,
                    masks: options.masks.clone(),
                    safe_tools: options.calls.safe_tools.clone(),
                    records_latency: options
                        .gates
                        .iter()
                        .any(|gate| gate.metric.starts_with("latency")),
                    is_production,
                    halt: OnceLock::new(),
                };
                let variant = planned.map(|planned| planned.variant.clone());
                Ok::<_, Problem>(Column {
                    id: ColumnId::new(
                        &source.agent.name,
                        planned.and_then(|planned| planned.record.name.as_deref()),
                    ),
                    defaults: Arc::new(Defaults { variant, test_wide, ..defaults.clone() }),
                    awaits_a_request: AtomicBool::new(
                        planned.is_some_and(|planned| planned.must_reach),
                    ),
                    source: Arc::new(source),
                    has_gaps: AtomicBool::new(false),
                })
            };
        let mut columns = Vec::new();
        for agent in agents {
            let test_wide = Arc::default();
            for (planned, name) in variants {
                columns.push(column(agent.clone(), Arc::clone(&test_wide), *planned, *name)?);
            }
        }
        Ok(columns)
    }

    fn join_scopes(&mut self, index: usize, test: &Test) -> Vec<usize> {
        let suite_wide =
            |hook: &&'static Hook| matches!(hook.when, When::BeforeAll | When::AfterAll);
        let hooks: Vec<_> = test.hooks.iter().copied().filter(suite_wide).collect();
        let join = |hooks: &[&'static Hook]| {
            let entry = self.scopes.entry(hooks[0].module);
            let place = entry.index();
            entry.or_insert_with(|| (hooks.to_vec(), Vec::new())).1.push(index);
            place
        };
        hooks.chunk_by(|a, b| a.module == b.module).map(join).collect()
    }
}

/// Evaluates the suites' options from the outside in, and then the evaluation's.
fn read_options(test: &Test) -> Result<Options, Problem> {
    let mut options = Options::default();
    let outcome = unwind::catch(|| {
        test.suites.iter().try_for_each(|suite| (suite.options)(&mut options))?;
        test.code.set_options(&mut options)
    });
    outcome.map_err(|panic| format!("an option {panic}"))?.map_err(Problem::new)?;
    Ok(options)
}
