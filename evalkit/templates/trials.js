// Reads the page's data, and finds the trials that an address asks for.

const [about, ...lines] = byId("trials").textContent.split("\n").filter((line) => line.trim());
const { run, earlierRun, tests, pairings } = JSON.parse(about);
// A detail stays unparsed until it is opened or searched, which is what makes a large page quick.
const stored = lines.map((line) => {
  const tab = line.indexOf("\t");
  return Object.assign(JSON.parse(line.slice(0, tab)), { detail: line.slice(tab + 1) });
});
const trials = stored.filter((trial) => !trial.earlier);

const idOf = (trial) => `${trial.case}-${trial.side}-${trial.repeat}`;
const columnOf = (trial) => tests[trial.test].columns[trial.column];

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

let repeatsByCase;
/** The trials of `trial`'s case on `side`, failures first. */
function repeatsOf(trial, side) {
  repeatsByCase ??= grouped(stored, (it) => it.case + it.side);
  return repeatsByCase.get(trial.case + side) ?? [];
}

const pairingsOfSide = grouped(pairings, (pairing) => `${pairing.test} ${pairing.after.side}`);

/** Each way in which the trial's case broke or was fixed, with the value of `show` that lists it. */
function movesOf(trial) {
  return (pairingsOfSide.get(`${trial.test} ${trial.side}`) ?? []).flatMap((pairing) => {
    const move = pairing.cases[trial.case];
    return move ? { ...move, pairing, show: `${move.shift}-${pairing.against}` } : [];
  });
}

const isComparison = (show) => /^(broke|fixed)-/.test(show);
const moveOf = (trial, show) => movesOf(trial).find((move) => move.show === show);

function searchable(trial) {
  if (trial.text === undefined) {
    const { reason, labels = [], data = [], calls, steps = [] } = JSON.parse(trial.detail || "{}");
    const texts = [
      [trial.row, tests[trial.test].name, columnOf(trial).label, trial.outcome],
      [trial.prompt, reason ?? trial.reason, labels, data],
      (calls ?? []).map((call) => call.reason),
      steps.map((step) => step.text ?? [step.name, step.details]),
    ];
    trial.text = texts.flat(4).join("\n").toLowerCase();
  }
  return trial.text;
}

/** A comparison lists each case once: by its worst trial if it broke, and its best if it was fixed. */
function select({ q, test, model, variant, show, tag }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const isShown = isComparison(show)
    ? (trial) => moveOf(trial, show)
    : (trial) => show === (trial.kind === "failed_call" ? "failed" : trial.kind);
  const found = trials.filter(
    (trial) =>
      (!test || tests[trial.test].name === test) &&
      // In a comparison, a fallback's answer counts against the model that was asked.
      (!model || columnOf(trial).model === model || (isComparison(show) && columnOf(trial).asked === model)) &&
      (!variant || columnOf(trial).variant === variant) &&
      (!show || isShown(trial)) &&
      (!tag || trial.tags.includes(tag)) &&
      words.every((word) => searchable(trial).includes(word)),
  );
  if (!isComparison(show)) return found;
  const cases = grouped(found, (trial) => trial.case + trial.side);
  return [...cases.values()].map((repeats) => repeats.at(show.startsWith("broke") ? 0 : -1));
}
