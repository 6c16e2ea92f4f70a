// Draws one trial, or one case before and after.

const TONES = { failed: "bad", failed_call: "warning", ungated: "warning", passed: "good", not_applied: "faint" };

/** @param {Trial} trial */
function pill({ kind, outcome }) {
  if (kind === "not_applied") return outcome;
  return `${kind === "passed" ? "✓" : "✕"} ${outcome}`;
}

/** @type {(words: string, passed: boolean) => Node} */
const checkPill = (words, passed) => make("span", `pill ${passed ? "good" : "bad"}`, `${passed ? "✓" : "✕"} ${words}`);

/** @param {Metric} metric */
function metricPill({ name, value, passed, judged }) {
  const by = judged ? " (judged)" : "";
  return passed === null ? make("span", "pill plain", `${name} ${value}${by}`) : checkPill(name + by, passed);
}

/** @param {string} textContent */
const command = (textContent) => Object.assign(make("pre", "command"), { textContent });

/**
 * @param {string[][]} items
 * @param {"pre" | "span"} tag
 */
function pairs(items, tag) {
  const rows = items.map(([key, value]) => [make("dt", "", key), make("dd", "", make(tag, "", value))]);
  return items.length === 0 ? [] : [make("dl", "detail", rows)];
}

/**
 * `text`, with the part that `other` does not share marked.
 * @param {string | null} text
 * @param {string | null} other
 */
function marked(text, other) {
  if (text === null) return make("small", "", "nothing");
  const [a, b] = [text, other ?? ""].map((side) => side.match(/[\p{L}\p{M}\p{N}_.]+|./gsu) ?? []);
  let [start, end] = [0, 0];
  while (start < a.length && a[start] === b[start]) start++;
  while (end < Math.min(a.length, b.length) - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [from, to] = [start, a.length - end].map((words) => a.slice(0, words).join("").length);
  const code = make("code");
  code.append(...written(text, other === null ? undefined : [from, to]));
  return code;
}

/** @param {Difference} difference */
function difference({ path, expected, got }) {
  return make(
    "div",
    "diff",
    make("b", "", path || "value"),
    make("p", "good", make("small", "", "expected"), marked(expected, got)),
    make("p", "bad", make("small", "", "got"), marked(got, expected)),
  );
}

/**
 * @param {CallResult} result
 * @param {number} index
 */
function callResult({ name, passed, score, reason, checks }, index) {
  return make(
    "div",
    "result",
    make("b", passed ? "good" : "bad", `${index + 1}. ${name}`),
    make("small", "", `score ${score}`),
    make("p", "words", reason),
    checks.map(([check, held]) => checkPill(check, held)),
  );
}

/**
 * What is known of a trial whose detail the page had no room for.
 * @param {Trial} trial
 */
function bareSheet(trial) {
  const tone = TONES[trial.kind];
  const name = [tests[trial.test].name, trial.row].filter(Boolean).join("::");
  return [
    make("span", `pill ${tone}`, trial.outcome),
    trial.reason && make("p", `sentence ${tone}`, trial.reason),
    make("p", "sentence warning", "The page had no room for this trial's transcript. This shows it:"),
    command(`evalkit show ${trial.earlier ? earlierRun : run} '${name.replaceAll("'", "'\\''")}'`),
  ];
}

/**
 * @param {Trial} trial
 * @returns {Content}
 */
function sheet(trial) {
  const detail = detailOf(trial);
  if (!detail) return bareSheet(trial);
  const { reason, metrics, steps, calls, stress = [], output = [] } = detail;
  const tone = TONES[trial.kind];
  /** @type {(heading: string, body?: Node[]) => Content} */
  const part = (heading, body = []) => body.length > 0 && [make("h3", "", heading), body];
  const results = calls?.length === 0 ? [make("p", "aside", "no calls to evaluate")] : calls?.map(callResult);
  return [
    make("span", `pill ${tone}`, detail.outcome),
    metrics.length > 0 && make("p", "metrics", metrics.map(metricPill)),
    reason && make("p", `sentence ${tone}`, reason),
    detail.notes.map((note) => make("p", "sentence warning", note)),
    part("What the stress changed", stress.map((change) => make("p", "words", change))),
    part("Expected and got", detail.differences.map(difference)),
    part("Transcript", transcript(steps, calls)),
    output.map(([title, text]) => part(title, [make("pre", "output", text)])),
    part("Each call", results),
    part("Trace", tree(steps)),
    detail.ending && make("p", "aside", `ended: ${detail.ending}`),
    part("Data", pairs(detail.data, "pre")),
    part("Labels", pairs(detail.labels, "span")),
    part("Figures", pairs(detail.facts.map((fact) => fact.split(/: (.*)/s)), "span")),
    !trial.earlier && part("Run it again", [command(detail.rerun)]),
  ];
}

/**
 * One side of a comparison: the trial `shown`, and a button for each of its case's `repeats`.
 * @param {Node} heading
 * @param {Trial[]} repeats
 * @param {Trial} shown
 * @returns {HTMLElement}
 */
function side(heading, repeats, shown) {
  /** @param {Trial} trial */
  const choice = (trial) => {
    const button = make("button", `pill ${TONES[trial.kind]}`, `repeat ${trial.repeat}: ${pill(trial)}`);
    button.setAttribute("aria-pressed", String(trial === shown));
    button.addEventListener("click", () => {
      const other = side(heading, repeats, trial);
      element.replaceWith(other);
      [...other.querySelectorAll("button")].find((button) => button.matches("[aria-pressed='true']"))?.focus();
    });
    return button;
  };
  const inOrder = repeats.toSorted((a, b) => a.repeat - b.repeat);
  const choices = repeats.length > 1 && make("p", "repeats", inOrder.map(choice));
  const element = make("div", "side", heading, choices, sheet(shown));
  return element;
}

/**
 * The earlier side of a case of which the page has no trial.
 * @param {Node} heading
 * @param {Move} move
 */
function bareSide(heading, { pairing, scores, values }) {
  const pills = scores.map((score, repeat) => {
    const which = scores.length > 1 ? `repeat ${repeat}: ` : "";
    return make("span", `pill ${score === "1" ? "good" : "bad"}`, which + (score === null ? "fault" : `score ${score}`));
  });
  const ofBaseline =
    values.length === 0
      ? "A baseline holds no transcript, and this run did not store the baseline's scores."
      : "A baseline holds scores and metrics, and no transcript. " +
        "To see both conversations, write the report with --compare RUN.";
  const why = pairing.against === "baseline" ? ofBaseline : "The page had no room for this trial.";
  return make("div", "side", heading, make("p", "repeats", pills), make("p", "sentence warning", why));
}

/** @param {MetricChange} change */
const hasMoved = ([, before, after]) => before && after && before !== after;

/**
 * A case that broke or was fixed: its metrics on both sides, and then the trials side by side.
 * @param {Trial} trial
 * @param {Move} move
 * @returns {Content}
 */
function sideBySide(trial, move) {
  const { pairing, shift, values } = move;
  /** @type {(when: string, whose: string) => Node} */
  const heading = (when, whose) => make("h3", "when", when, " ", make("small", "", whose));
  /** @type {(tag: "th" | "td", className: string, cells: (string | null)[]) => Node} */
  const row = (tag, className, cells) => make("tr", className, cells.map((cell) => make(tag, "", cell ?? "–")));
  const metrics = values.map((cells) => row("td", hasMoved(cells) ? "moved" : "", cells));
  const tone = shift === "broke" ? "bad" : "good";
  const first = heading("Before", pairing.before.title);
  const earlier = repeatsOf(trial, pairing.before.side);
  // Failures come first, so each side opens with the repeat that tells most.
  const telling = earlier.at(shift === "broke" ? -1 : 0);
  const ownRule = "This stress has a rule of its own, which a case can break whatever it scored without the stress.";
  return [
    pairing.hasOwnRule && make("p", "own-rule", ownRule),
    metrics.length > 0 && make("table", `values ${tone}`, row("th", "", ["Metric", "Before", "After"]), metrics),
    make(
      "div",
      "sides",
      telling ? side(first, earlier, telling) : bareSide(first, move),
      side(heading("After", pairing.after.title), repeatsOf(trial, trial.side), trial),
    ),
  ];
}
