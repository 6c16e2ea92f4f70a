// Lists the trials, and opens one. What users and models wrote only ever becomes a text node.

const PAGE = 50;
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

/** An element. Strings among its children become text, and what is falsy is left out. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const [about, ...lines] = byId("trials").textContent.split("\n").filter((line) => line.trim());
const { run, tests } = JSON.parse(about);
// A detail stays unparsed until it is opened or searched, which is what makes a large page quick.
const trials = lines.map((line) => {
  const tab = line.indexOf("\t");
  return Object.assign(JSON.parse(line.slice(0, tab)), { detail: line.slice(tab + 1) });
});
const TONES = { failed: "bad", failed_call: "warning", passed: "good" };

function origin(trial) {
  const { name, models, repeats, production } = tests[trial.test];
  const parts = [
    trial.row && name,
    production && "production",
    models.length > 1 && models[trial.model],
    repeats > 1 && `repeat ${trial.repeat}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

const title = (trial) => trial.row || tests[trial.test].name;

// ---- The list ----

const [search, list, dialog] = ["search", "list", "trial"].map(byId);
let narrowed = null;
let found = [];
let opened = -1;

function searchable(trial) {
  if (trial.text === undefined) {
    const { reason, facts = [], data = [], calls, steps = [] } = JSON.parse(trial.detail || "{}");
    const texts = [
      [trial.row, tests[trial.test].name, tests[trial.test].models[trial.model], trial.outcome],
      [trial.prompt, reason ?? trial.reason, facts.filter((fact) => fact.startsWith("labels: ")), data],
      (calls ?? []).map((call) => call.reason),
      steps.map((step) => step.text ?? [step.name, step.details]),
    ];
    trial.text = texts.flat(4).join("\n").toLowerCase();
  }
  return trial.text;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [test, show] = [byId("test").value, byId("show").value];
  found = trials.filter(
    (trial) =>
      (test === "" || trial.test === Number(test)) &&
      (show === "" || (trial.kind === "passed") === (show === "passed")) &&
      (!narrowed || (trial.model === narrowed.model && trial.tags.includes(narrowed.tag))) &&
      words.every((word) => searchable(trial).includes(word)),
  );
  const all = `${count(trials.length)} ${trials.length === 1 ? "trial" : "trials"}`;
  byId("count").textContent = found.length === trials.length ? all : `${count(found.length)} of ${all}`;
  Object.assign(byId("tag"), { hidden: !narrowed, textContent: narrowed?.title ?? "" });
  list.replaceChildren();
  extend();
}

function extend() {
  const start = list.children.length;
  list.append(...found.slice(start, start + PAGE).map((trial, at) => entry(trial, start + at)));
  const rest = found.length - list.children.length;
  const textContent = `Show ${Math.min(rest, PAGE)} more of ${count(rest)}`;
  Object.assign(byId("more"), { hidden: rest === 0, textContent });
}

function entry(trial, index) {
  const button = make(
    "button",
    TONES[trial.kind],
    make("span", "pill", `${trial.kind === "passed" ? "✓" : "✕"} ${trial.outcome}`),
    make("span", "", make("b", "", title(trial)), make("small", "", origin(trial))),
    make("span", "said", make("span", "", trial.prompt), make("small", "why", trial.reason)),
    make("small", "", trial.time),
  );
  // The list is one stop for Tab, and the arrows move within it.
  button.tabIndex = index === 0 ? 0 : -1;
  button.addEventListener("click", () => open(index));
  return make("li", "", button);
}

function focusEntry(index) {
  if (!found[index]) return;
  while (list.children.length <= index) extend();
  list.querySelector("[tabindex='0']").tabIndex = -1;
  const button = list.children[index].firstChild;
  button.tabIndex = 0;
  button.focus();
}

/** Goes where the address says: to a test's section, or to the cases that a link stands for. */
function follow() {
  const [place, query] = location.hash.slice(1).split("?");
  const target = byId(place);
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (place === "cases" && query) {
    const asked = new URLSearchParams(query);
    const link = [...document.links].find((link) => link.hash === location.hash);
    const [tag, model] = [asked.get("tag"), Number(asked.get("model"))];
    narrowed = tag && link ? { tag, model, title: link.title } : null;
    for (const key of ["test", "show"]) byId(key).value = asked.get(key) ?? "";
    search.value = "";
    filter();
    target.scrollIntoView();
    target.firstElementChild.focus({ preventScroll: true });
  }
}

/** The reader changed the filter, so the address no longer describes it. */
function refilter() {
  if (location.hash.includes("?")) history.replaceState(null, "", "#cases");
  filter();
}

function widen() {
  narrowed = null;
  refilter();
}

// ---- One trial ----

function pairs(items, tag) {
  return make("dl", "detail", items.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", make(tag, "", value))]));
}

/** `text`, with the part that `other` does not share marked. */
function marked(text, other) {
  if (text === null) return make("small", "", "nothing");
  const [a, b] = [text, other ?? ""].map((side) => side.match(/[\p{L}\p{N}_.]+|./gsu) ?? []);
  let [start, end] = [0, 0];
  while (start < a.length && a[start] === b[start]) start++;
  while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  const part = (from, to) => a.slice(from, to).join("");
  const own = part(start, a.length - end);
  return make("code", "", part(0, start), other === null ? own : own && make("mark", "", own), part(a.length - end));
}

function difference({ path, expected, got }) {
  const side = (tone, label, text, other) => make("p", tone, make("small", "", label), marked(text, other));
  return make("div", "diff", make("b", "", path || "value"), side("good", "expected", expected, got), side("bad", "got", got, expected));
}

function turn(step, calls) {
  if (step.name === "image") {
    const picture = step.image && Object.assign(make("img"), { src: step.image, alt: "What the model was shown" });
    return make("div", "turn", make("small", "", "image"), make("div", "", picture || step.facts));
  }
  if (step.text !== undefined) {
    const who = step.facts?.includes("given") ? `${step.name} (given)` : step.name;
    return make("div", `turn ${step.name}`, make("small", "", who), make("div", "words", step.text));
  }
  const result = calls?.[step.call - 1];
  const body = [
    make("b", step.tone, step.name.replace(/^tool /, "")),
    make("small", "", step.facts),
    step.details.map((detail) => make("pre", "", detail)),
    result && !result.passed && make("p", "sentence bad", result.reason),
  ];
  return make("div", "turn call", make("small", "", step.call ? `call ${step.call}` : "given"), make("div", "", ...body));
}

function callResult({ name, passed, score, reason, checks }, index) {
  return make(
    "div",
    "result",
    make("b", passed ? "good" : "bad", `${index + 1}. ${name}`),
    make("small", "", `score ${score}`),
    make("p", "words", reason),
    checks.map(([check, held]) => make("span", `pill ${held ? "good" : "bad"}`, `${held ? "✓" : "✕"} ${check}`)),
  );
}

function tree(steps) {
  const spans = steps.filter((step) => step.span).map((step) => step.span);
  const first = Math.min(...spans.map(([start]) => start));
  const whole = Math.max(...spans.map(([start, length]) => start + length)) - first;
  const isTimed = spans.some(([, length]) => length > 0);
  return steps.map((step) => {
    const preview = step.text && make("small", "preview", step.text.slice(0, 120));
    const row = [make("span", "label", make("b", "", step.name), make("small", "", step.facts), preview)];
    if (step.span && isTimed) {
      const bar = make("i");
      bar.style.setProperty("--start", `${((step.span[0] - first) / whole) * 100}%`);
      bar.style.setProperty("--length", `${(step.span[1] / whole) * 100}%`);
      row.push(make("span", "track", bar));
    }
    const inside = [step.text ?? [], step.details ?? []].flat().join("\n");
    const className = `step ${step.tone}`;
    const node = inside
      ? make("details", className, make("summary", "", row), make("pre", "", inside))
      : make("div", className, row);
    node.style.setProperty("--depth", step.depth ?? 0);
    return node;
  });
}

function sheet(trial) {
  const tone = TONES[trial.kind];
  if (!trial.detail) {
    const name = [tests[trial.test].name, trial.row].filter(Boolean).join("::");
    return [
      make("span", `pill ${tone}`, trial.outcome),
      trial.reason && make("p", `sentence ${tone}`, trial.reason),
      make("p", "sentence warning", "The page had no room for this trial's transcript. This shows it:"),
      make("pre", "command", `evalkit show ${run} '${name.replaceAll("'", "'\\''")}'`),
    ];
  }
  const { outcome, facts, reason, differences, steps, ending, calls, data, rerun, notes } = JSON.parse(trial.detail);
  const part = (heading, body) => (body?.length ? [make("h3", "", heading), ...body] : []);
  const results = calls?.length === 0 ? [make("p", "aside", "no calls to evaluate")] : calls?.map(callResult);
  return [
    make("span", `pill ${tone}`, outcome),
    reason && make("p", `sentence ${tone}`, reason),
    notes.map((note) => make("p", "sentence warning", note)),
    part("Expected and got", differences.map(difference)),
    part("Transcript", steps.filter((step) => step.spoken).map((step) => turn(step, calls))),
    part("Each call", results),
    part("Trace", tree(steps)),
    ending && make("p", "aside", `ended: ${ending}`),
    part("Data", data.length && [pairs(data, "pre")]),
    part("Figures and labels", facts.length && [pairs(facts.map((fact) => fact.split(/: (.*)/s)), "span")]),
    part("Run it again", [make("pre", "command", rerun)]),
  ];
}

function open(index) {
  const trial = found[index];
  if (!trial) return;
  opened = index;
  byId("trial-title").replaceChildren(make("small", "", origin(trial)), title(trial));
  byId("trial-body").replaceChildren(make("div", "", ...sheet(trial)));
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === found.length - 1;
  if (!dialog.open) dialog.showModal();
  if (!dialog.querySelector("button:enabled:focus")) byId("trial-body").focus();
  byId("trial-body").scrollTop = 0;
}

// ---- Keys and clicks ----

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = { j: 1, k: -1 }[event.key];
  const step = letter ?? { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (dialog.open) {
    if (!letter) return;
    open(opened + letter);
  } else if (event.target === search && ["ArrowDown", "Enter"].includes(event.key)) {
    focusEntry(0);
  } else if (event.target.matches("input, select")) {
    return;
  } else if (step && list.contains(event.target)) {
    focusEntry([...list.children].indexOf(event.target.parentElement) + step);
  } else if (event.key === "/") {
    byId("cases").scrollIntoView();
    search.focus({ preventScroll: true });
  } else {
    return;
  }
  event.preventDefault();
}

document.addEventListener("keydown", onKey);
search.addEventListener("input", refilter);
byId("show").addEventListener("change", refilter);
byId("test").addEventListener("change", widen);
byId("tag").addEventListener("click", () => (widen(), search.focus()));
byId("more").addEventListener("click", () => focusEntry(list.children.length));
byId("previous").addEventListener("click", () => open(opened - 1));
byId("next").addEventListener("click", () => open(opened + 1));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("mousedown", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("close", () => focusEntry(opened));
addEventListener("hashchange", follow);
// A link to where the address already points raises no `hashchange`.
document.addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && setTimeout(follow));

byId("browser").hidden = false;
filter();
follow();
