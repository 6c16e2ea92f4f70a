// Draws one trial, or one case before and after.

const TONES = { failed: "bad", failed_call: "warning", ungated: "warning", passed: "good", not_applied: "faint" };
const pill = (trial) => `${{ passed: "✓ ", not_applied: "" }[trial.kind] ?? "✕ "}${trial.outcome}`;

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
  const own = [start, a.length - end].map((words) => a.slice(0, words).join("").length);
  const code = make("code");
  code.append(...written(text, other === null ? undefined : own));
  return code;
}

function difference({ path, expected, got }) {
  const side = (tone, label, text, other) => make("p", tone, make("small", "", label), marked(text, other));
  return make("div", "diff", make("b", "", path || "value"), side("good", "expected", expected, got), side("bad", "got", got, expected));
}

function turn(step, calls) {
  if (step.name === "image") {
    const picture = step.image && Object.assign(make("img"), { src: step.image, alt: "What the model was shown" });
    return make("div", "turn image", make("small", "", "image"), make("div", "", picture || step.facts));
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
      command(`evalkit show ${trial.earlier ? earlierRun : run} '${name.replaceAll("'", "'\\''")}'`),
    ];
  }
  const { outcome, facts, labels, reason, stress = [], differences, steps, ending, calls, data, rerun, notes } = JSON.parse(trial.detail);
  const part = (heading, body) => (body?.length ? [make("h3", "", heading), ...body] : []);
  const results = calls?.length === 0 ? [make("p", "aside", "no calls to evaluate")] : calls?.map(callResult);
  return [
    make("span", `pill ${tone}`, outcome),
    reason && make("p", `sentence ${tone}`, reason),
    notes.map((note) => make("p", "sentence warning", note)),
    part("What the stress changed", stress.map((change) => make("p", "words", change))),
    part("Expected and got", differences.map(difference)),
    part("Transcript", steps.filter((step) => step.spoken).map((step) => turn(step, calls))),
    part("Each call", results),
    part("Trace", tree(steps)),
    ending && make("p", "aside", `ended: ${ending}`),
    part("Data", data.length && [pairs(data, "pre")]),
    part("Labels", labels.length && [pairs(labels, "span")]),
    part("Figures", facts.length && [pairs(facts.map((fact) => fact.split(/: (.*)/s)), "span")]),
    part("Run it again", !trial.earlier && [command(rerun)]),
  ];
}

const command = (textContent) => Object.assign(make("pre", "command"), { textContent });

/** One side of a comparison: the trial `shown`, and a button for each of its case's `repeats`. */
function side(heading, repeats, shown) {
  const choice = (trial) => {
    const button = make("button", `pill ${TONES[trial.kind]}`, `repeat ${trial.repeat}: ${pill(trial)}`);
    button.setAttribute("aria-pressed", trial === shown);
    button.addEventListener("click", () => {
      const other = side(heading, repeats, trial);
      element.replaceWith(other);
      other.querySelector("[aria-pressed='true']").focus();
    });
    return button;
  };
  const choices = repeats.length > 1 && make("p", "repeats", repeats.toSorted((a, b) => a.repeat - b.repeat).map(choice));
  const element = make("div", "side", heading, choices, sheet(shown));
  return element;
}

/** The earlier side of a case of which the page has no trial. */
function bareSide(heading, { pairing, scores, values }) {
  const score = (value, repeat) => `${scores.length > 1 ? `repeat ${repeat}: ` : ""}${value === null ? "fault" : `score ${value}`}`;
  const why =
    pairing.against !== "baseline"
      ? "The page had no room for this trial."
      : values.length === 0
        ? "A baseline holds no transcript, and this run did not store the baseline's scores."
        : "A baseline holds scores and metrics, and no transcript. To see both conversations, write the report with --compare RUN.";
  return make(
    "div",
    "side",
    heading,
    make("p", "repeats", scores.map((value, repeat) => make("span", `pill ${value === "1" ? "good" : "bad"}`, score(value, repeat)))),
    make("p", "sentence warning", why),
  );
}

const hasMoved = ([, before, after]) => before && after && before !== after;

/** A case that broke or was fixed: its metrics on both sides, and then the trials side by side. */
function sideBySide(trial, move) {
  const { pairing, shift, values } = move;
  const heading = (when, whose) => make("h3", "when", when, " ", make("small", "", whose));
  const row = (tag, className, cells) => make("tr", className, cells.map((cell) => make(tag, "", cell)));
  const metrics = values.map((cells) => row("td", hasMoved(cells) ? "moved" : "", cells.map((cell) => cell ?? "–")));
  const [first, earlier] = [heading("Before", pairing.before.title), repeatsOf(trial, pairing.before.side)];
  return [
    metrics.length > 0 && make("table", `values ${shift === "broke" ? "bad" : "good"}`, row("th", "", ["Metric", "Before", "After"]), metrics),
    make(
      "div",
      "sides",
      // Failures come first, so each side opens with the repeat that tells most.
      earlier.length > 0 ? side(first, earlier, earlier.at(shift === "broke" ? -1 : 0)) : bareSide(first, move),
      side(heading("After", pairing.after.title), repeatsOf(trial, trial.side), trial),
    ),
  ];
}
