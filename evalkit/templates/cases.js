// Lists the trials, and opens one. The address holds all that the reader chose: each control only
// changes the address, and `draw` shows what that says.

const PAGE = 50;
const MENUS = /** @type {const} */ (["test", "model", "variant", "show"]);
const FILTERS = /** @type {const} */ ([...MENUS, "tag", "q"]);

/** @param {string} id */
const menuOf = (id) => byId(id, HTMLSelectElement);
/** @param {string} id */
const buttonOf = (id) => byId(id, HTMLButtonElement);

const search = byId("search", HTMLInputElement);
const list = byId("list", HTMLOListElement);
const dialog = byId("trial", HTMLDialogElement);
const dialogBody = byId("trial-body", HTMLElement);
/** The link of each line of the list. */
const entries = list.getElementsByTagName("a");

let view = viewOf("");
/** @type {Trial[]} */
let found = [];
/** The place in `found` of the list's first line. */
let firstListed = 0;
/** The place in `found` of the line that Tab stops at. */
let cursor = 0;
/** The open trial's place in `found`, or -1. */
let opened = -1;
/**
 * The link outside the list that opened it.
 * @type {HTMLElement | null}
 */
let openingLink = null;

// ---- Addresses ----

/** @param {string} hash */
function viewOf(hash) {
  const asked = new URLSearchParams(hash.match(/^#cases\?(.*)/s)?.[1]);
  return /** @type {View} */ (Object.fromEntries([...FILTERS, "case"].map((key) => [key, asked.get(key) ?? ""])));
}

/**
 * The address of the present view with `changes`.
 * @param {Partial<View>} changes
 */
function address(changes) {
  const chosen = Object.entries({ ...view, ...changes }).filter(([, value]) => value);
  const query = String(new URLSearchParams(chosen)).replaceAll("%3A", ":");
  return query ? `#cases?${query}` : "#cases";
}

/**
 * @param {string} hash
 * @param {string} [series] Steps of one series, such as the letters of a search, are one step for Back.
 */
function go(hash, series) {
  const continues = hash === location.hash || (series && history.state?.series === series);
  try {
    history[continues ? "replaceState" : "pushState"]({ series }, "", hash);
  } catch {
    // Browsers limit how often the address may change, and the list must work all the same.
  }
  draw(viewOf(hash));
}

/** @param {View} next */
function draw(next) {
  const last = view;
  view = next;
  // The list is also empty before it is first drawn, when no filter need have changed.
  if (found.length === 0 || FILTERS.some((key) => last[key] !== view[key])) filter();
  /**
   * An address without a repeat means the one that the list has.
   * @param {Trial} trial
   */
  const isNamed = (trial) => `${idOf(trial)}-`.startsWith(`${view.case}-`);
  const trial = view.case && (found.find(isNamed) ?? trials.find(isNamed));
  byId("lost", HTMLElement).hidden = !view.case || Boolean(trial);
  if (trial) openTrial(trial);
  else if (dialog.open) closeTrial();
}

/** Brings into sight what the address names: a test's section, or the list. */
function reveal() {
  const [place, query] = location.hash.slice(1).split("?");
  const target = document.getElementById(place);
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (place !== "cases" || !query) return;
  target?.scrollIntoView();
  if (!dialog.open) target?.querySelector("h2")?.focus({ preventScroll: true });
}

// ---- The list ----

/** @param {Trial} trial */
const title = (trial) => trial.row || tests[trial.test].name;

/** @param {Trial} trial */
function originOf(trial) {
  const { name, columns, repeats, production } = tests[trial.test];
  const parts = [
    columns.length > 1 && columnOf(trial).label,
    columnOf(trial).ungated && "not gated",
    repeats > 1 && !isComparison(view.show) && `repeat ${trial.repeat}`,
    production && "production",
    trial.row && name,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * Shows `value` in a menu, even if it is from the address of another run's page.
 * @param {HTMLSelectElement} menu
 * @param {string} value
 */
function choose(menu, value) {
  menu.querySelector(".lacking")?.remove();
  menu.value = value;
  if (menu.value !== value) {
    menu.add(Object.assign(new Option(`${value} (not in this run)`, value, false, true), { className: "lacking" }));
  }
  // Beside "all", one choice is no choice.
  menu.hidden = menu.length <= 2 && !value;
}

function filter() {
  for (const key of MENUS) choose(menuOf(key), view[key]);
  if (search.value !== view.q) search.value = view.q;
  found = select(view);
  byId("count", HTMLElement).textContent = tally();
  const link = view.tag ? [...document.links].find((link) => link.title && viewOf(link.hash).tag === view.tag) : null;
  buttonOf("tag").replaceChildren(...written(link?.title ?? "a filter that is not in this run"));
  buttonOf("tag").hidden = !view.tag;
  listFrom(0);
}

function tally() {
  if (isComparison(view.show)) {
    const cases = new Set(found.map((trial) => trial.case)).size;
    const each = found.length > cases ? `, in ${count(found.length)} lines: one for each model or variant` : "";
    const what = menuOf("show").selectedOptions[0].text.replace(/^./, (first) => first.toLowerCase());
    return `${plural(cases, "case")} ${what}${each}`;
  }
  const all = plural(trials.length, "trial");
  const share = found.length === trials.length ? all : `${count(found.length)} of ${all}`;
  if (!view.tag.startsWith("route-")) return share;
  const calls = found.flatMap((trial) => trial.tags).filter((tag) => tag === view.tag).length;
  return `${plural(calls, "call")} in ${share}`;
}

/**
 * The lines of the page of trials that begins at `start`.
 * @param {number} start
 */
const pageAt = (start) => found.slice(start, start + PAGE).map(entry);

/**
 * Replaces the list with one page.
 * @param {number} start
 */
function listFrom(start) {
  firstListed = cursor = start;
  list.replaceChildren(...pageAt(start));
  if (entries[0]) entries[0].tabIndex = 0;
  offerTheRest();
}

function offerTheRest() {
  /** @type {(id: string, rest: number) => void} */
  const offer = (id, rest) => {
    const textContent = `Show ${Math.min(rest, PAGE)} ${id} of ${count(rest)}`;
    Object.assign(buttonOf(id), { hidden: rest === 0, textContent });
  };
  offer("earlier", firstListed);
  offer("more", found.length - firstListed - entries.length);
}

/**
 * Adds the page that holds a trial. A page that is not next to the listed ones replaces them, since
 * drawing the thousands of lines in between would freeze the browser.
 * @param {number} index
 */
function listPageOf(index) {
  const start = index - (index % PAGE);
  const end = firstListed + entries.length;
  if (start === end) {
    list.append(...pageAt(start));
  } else if (start === firstListed - PAGE) {
    list.prepend(...pageAt(start));
    firstListed = start;
  } else if (start < firstListed || start > end) {
    listFrom(start);
  }
  offerTheRest();
}

/** @param {Trial} trial */
function entry(trial) {
  const moved = moveOf(trial, view.show)?.values.filter(hasMoved);
  const change = moved?.map(([metric, before, after]) => `${metric} ${before} → ${after}`).join(", ");
  const said = [
    make("span", "", trial.prompt),
    make("small", "why", trial.reason),
    change && make("small", "change", change),
  ];
  const link = make(
    "a",
    TONES[trial.kind],
    make("span", "pill", pill(trial)),
    make("span", "", make("b", "", title(trial)), make("small", "origin", originOf(trial))),
    make("span", "said", said),
    make("small", "", trial.time),
  );
  // The list is one stop for Tab, and the arrows move within it.
  return make("li", "", Object.assign(link, { href: address({ case: idOf(trial) }), tabIndex: -1 }));
}

/** @param {number} index */
function focusEntry(index) {
  if (!found[index]) return;
  listPageOf(index);
  entries[cursor - firstListed].tabIndex = -1;
  cursor = index;
  Object.assign(entries[cursor - firstListed], { tabIndex: 0 }).focus();
}

/** The index of the first line that can be seen, if the reader has scrolled the cursor's line away. */
function entryInView() {
  /** @param {Element | undefined} link */
  const isInView = (link) => {
    const box = link?.getBoundingClientRect();
    return box !== undefined && box.top >= 0 && box.bottom <= window.innerHeight;
  };
  const line = [...entries].findIndex(isInView);
  return line < 0 || isInView(entries[cursor - firstListed]) ? cursor : firstListed + line;
}

// ---- One trial ----

/**
 * A link to the trial beside its earlier side.
 * @param {Trial} trial
 * @param {Move} move
 */
function linkToMove(trial, { shift, show, pairing }) {
  const words =
    pairing.against === "stress"
      ? "Did not hold: see it beside the trial without stress"
      : `${shift === "broke" ? "Broke" : "Fixed"} against ${pairing.before.title}`;
  return Object.assign(make("a", "onward", words), { href: address({ show, case: idOf(trial) }) });
}

/** @param {Trial} trial */
function openTrial(trial) {
  const move = moveOf(trial, view.show);
  opened = found.findIndex(
    (other) => other === trial || (move && other.case === trial.case && other.side === trial.side),
  );
  const links = movesOf(trial).flatMap((other) => (other.show === view.show ? [] : linkToMove(trial, other)));
  const others = links.length > 0 && make("p", "others", links);
  byId("trial-title", HTMLElement).replaceChildren(make("small", "", originOf(trial)), ...written(title(trial)));
  dialogBody.replaceChildren(make("div", "", others, move ? sideBySide(trial, move) : sheet(trial)));
  buttonOf("previous").disabled = opened <= 0;
  buttonOf("next").disabled = opened < 0 || opened === found.length - 1;
  dialog.classList.toggle("wide", Boolean(move));
  if (!dialog.open) dialog.showModal();
  if (!dialog.querySelector("button:enabled:focus")) dialogBody.focus();
  dialogBody.scrollTop = 0;
}

function closeTrial() {
  dialog.close();
  if (openingLink) openingLink.focus();
  else if (location.hash.startsWith("#cases")) focusEntry(opened);
  openingLink = null;
}

/** @param {number} step */
function turnTo(step) {
  const trial = opened >= 0 && found[opened + step];
  if (trial) go(address({ case: idOf(trial) }), "trials");
}

const dismiss = () => go(address({ case: "" }));

// ---- Keys and clicks ----

/** @type {Record<string, number | undefined>} */
const LETTERS = { j: 1, k: -1 };
/** @type {Record<string, number | undefined>} */
const ARROWS = { ArrowDown: 1, ArrowUp: -1 };

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = LETTERS[event.key];
  const step = letter ?? ARROWS[event.key];
  const line = [...entries].findIndex((link) => link === event.target);
  if (dialog.open) {
    if (letter) turnTo(letter);
    else if (event.key === "Escape") dismiss();
    else return;
  } else if (event.target === search && ["ArrowDown", "Enter"].includes(event.key)) {
    focusEntry(0);
  } else if (event.target === search || event.target instanceof HTMLSelectElement) {
    return;
  } else if (step && line >= 0) {
    focusEntry(firstListed + line + step);
  } else if (letter) {
    // Outside the list the arrows scroll the page, so only the letters lead into it.
    focusEntry(entryInView());
  } else if (event.key === "/") {
    byId("cases", HTMLElement).scrollIntoView();
    search.focus({ preventScroll: true });
  } else {
    return;
  }
  event.preventDefault();
}

/** @param {MouseEvent} event */
function onClick(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (!link.hash.startsWith("#cases?")) {
    // A link to where the address already points raises no event.
    if (link.hash === location.hash) reveal();
    return;
  }
  event.preventDefault();
  const opensTrial = viewOf(link.hash).case !== "";
  const isInside = dialog.contains(link);
  if (opensTrial && !isInside) openingLink = list.contains(link) ? null : link;
  go(link.hash, opensTrial && !isInside ? "trials" : undefined);
  if (!opensTrial || !dialog.open) reveal();
}

/** After Back or Forward the browser restores the place on the page. A new address has none yet. */
function onAddress() {
  draw(viewOf(location.hash));
  if (history.state) return;
  reveal();
  history.replaceState({}, "");
}

/**
 * Closes the trial by its address, in place of what the browser would do.
 * @param {Event} event
 */
function onDismissal(event) {
  if (event.target !== dialog) return;
  event.preventDefault();
  dismiss();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
addEventListener("popstate", onAddress);
search.addEventListener("input", () => go(address({ q: search.value, case: "" }), "letters"));
search.addEventListener("change", () => history.state?.series === "letters" && history.replaceState({}, ""));
for (const key of MENUS) {
  // A cell or a slice belongs to one test.
  const also = key === "test" ? { tag: "" } : {};
  menuOf(key).addEventListener("change", () => go(address({ [key]: menuOf(key).value, case: "", ...also })));
}
buttonOf("tag").addEventListener("click", () => {
  go(address({ tag: "", case: "" }));
  search.focus();
});
buttonOf("earlier").addEventListener("click", () => focusEntry(firstListed - 1));
buttonOf("more").addEventListener("click", () => focusEntry(firstListed + entries.length));
buttonOf("previous").addEventListener("click", () => turnTo(-1));
buttonOf("next").addEventListener("click", () => turnTo(1));
buttonOf("close").addEventListener("click", dismiss);
dialog.addEventListener("mousedown", onDismissal);
dialog.addEventListener("cancel", onDismissal);

document.querySelectorAll("main").forEach(orient);
byId("browser", HTMLElement).hidden = false;
draw(viewOf(location.hash));
reveal();
history.replaceState({}, "");
