// Reads the page's data, and finds the trials that an address asks for.

const [about, ...lines] = byId("trials", HTMLScriptElement).text.split("\n").filter((line) => line.trim());
/** @type {About} */
const { run, earlierRun, tests, pairings } = JSON.parse(about);
/**
 * A detail stays unparsed until it is opened or searched, which is what makes a large page quick.
 * @type {Trial[]}
 */
const stored = lines.map((line) => {
  const tab = line.indexOf("\t");
  return Object.assign(JSON.parse(line.slice(0, tab)), { detail: line.slice(tab + 1) });
});
const trials = stored.filter((trial) => !trial.earlier);

/** @param {Trial} trial */
const idOf = (trial) => `${trial.case}-${trial.side}-${trial.repeat}`;

/** @param {Trial} trial */
const columnOf = (trial) => tests[trial.test].columns[trial.column];

/** @type {(trial: Trial) => Detail | undefined} */
const detailOf = (trial) => (trial.detail ? JSON.parse(trial.detail) : undefined);

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
function grouped(items, keyOf) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

/** @type {Map<string, Trial[]> | undefined} */
let repeatsByCase;

/**
 * The trials of `trial`'s case on `side`, failures first.
 * @param {Trial} trial
 * @param {string | null} side
 */
function repeatsOf(trial, side) {
  repeatsByCase ??= grouped(stored, (other) => other.case + other.side);
  return repeatsByCase.get(trial.case + side) ?? [];
}

const pairingsOfSide = grouped(pairings, (pairing) => `${pairing.test} ${pairing.after.side}`);

/**
 * Each way in which the trial's case broke or was fixed.
 * @param {Trial} trial
 * @returns {Move[]}
 */
function movesOf(trial) {
  return (pairingsOfSide.get(`${trial.test} ${trial.side}`) ?? []).flatMap((pairing) => {
    const move = pairing.cases[trial.case];
    return move ? { ...move, pairing, show: `${move.shift}-${pairing.against}` } : [];
  });
}

/** @param {string} show */
const isComparison = (show) => /^(broke|fixed)-/.test(show);

/** @type {(trial: Trial, show: string) => Move | undefined} */
const moveOf = (trial, show) => movesOf(trial).find((move) => move.show === show);

/** @param {Trial} trial */
function searchable(trial) {
  if (trial.text === undefined) {
    const detail = detailOf(trial);
    const texts = [
      [trial.row, tests[trial.test].name, columnOf(trial).label, trial.outcome, trial.prompt],
      [detail?.reason ?? trial.reason, detail?.labels, detail?.data],
      detail?.output?.map(([, text]) => text),
      detail?.calls?.map((call) => call.reason),
      detail?.steps.map((step) => step.text ?? [step.name, step.details]),
    ];
    trial.text = texts.flat(4).join("\n").toLowerCase();
  }
  return trial.text;
}

/**
 * A comparison lists each case once: by its worst trial if it broke, and its best if it was fixed.
 * @param {View} view
 */
function select({ q, test, model, variant, show, tag }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  /** @param {Trial} trial */
  const isShown = (trial) =>
    isComparison(show) ? moveOf(trial, show) : show === (trial.kind === "failed_call" ? "failed" : trial.kind);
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
  return [...cases.values()].map((repeats) => repeats[show.startsWith("broke") ? 0 : repeats.length - 1]);
}
