// Lists the trials, and opens one. The address holds all that the reader chose: each control only
// changes the address, and `draw` shows what that says.

const PAGE = 50;
const MENUS = ["test", "model", "variant", "show"];
const FILTERS = [...MENUS, "tag", "q"];

const [search, list, dialog] = ["search", "list", "trial"].map(byId);
/** The filters and the open `case`, each empty unless it was chosen. */
let view = {};
let found = [];
/** The open trial's place in `found`, or -1. */
let opened = -1;
/** The link outside the list that opened it. */
let opener = null;

// ---- Addresses ----

function viewOf(hash) {
  const asked = new URLSearchParams(hash.match(/^#cases\?(.*)/s)?.[1]);
  return Object.fromEntries([...FILTERS, "case"].map((key) => [key, asked.get(key) ?? ""]));
}

/** The address of the present view with `changes`. */
function address(changes) {
  const chosen = Object.entries({ ...view, ...changes }).filter(([, value]) => value);
  const query = String(new URLSearchParams(chosen)).replaceAll("%3A", ":");
  return query ? `#cases?${query}` : "#cases";
}

/** Steps of one `series`, such as the letters of a search, are one step for Back. */
function go(hash, series) {
  const continues = hash === location.hash || (series && history.state?.series === series);
  try {
    history[continues ? "replaceState" : "pushState"]({ series }, "", hash);
  } catch {
    // Browsers limit how often the address may change, and the list must work all the same.
  }
  draw(viewOf(hash));
}

function draw(next) {
  const last = view;
  view = next;
  if (FILTERS.some((key) => last[key] !== view[key])) filter();
  // An address without a repeat means the one that the list has.
  const isNamed = (trial) => `${idOf(trial)}-`.startsWith(`${view.case}-`);
  const trial = view.case && (found.find(isNamed) ?? trials.find(isNamed));
  byId("lost").hidden = !view.case || Boolean(trial);
  if (trial) open(trial);
  else if (dialog.open) close();
}

/** Brings into sight what the address names: a test's section, or the list. */
function reveal() {
  const [place, query] = location.hash.slice(1).split("?");
  const target = byId(place);
  if (target instanceof HTMLDetailsElement) target.open = true;
  if (place !== "cases" || !query) return;
  target.scrollIntoView();
  if (!dialog.open) target.firstElementChild.focus({ preventScroll: true });
}

// ---- The list ----

const title = (trial) => trial.row || tests[trial.test].name;

function origin(trial) {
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

/** Shows `value` in a menu, even if it is from the address of another run's page. */
function choose(menu, value) {
  menu.querySelector(".lacking")?.remove();
  menu.value = value;
  if (menu.value !== value) menu.add(Object.assign(new Option(`${value} (not in this run)`, value, false, true), { className: "lacking" }));
  // Beside "all", one choice is no choice.
  menu.hidden = menu.length <= 2 && !value;
}

function filter() {
  for (const key of MENUS) choose(byId(key), view[key]);
  if (search.value !== view.q) search.value = view.q;
  found = select(view);
  byId("count").textContent = tally();
  const link = view.tag && [...document.links].find((link) => link.title && viewOf(link.hash).tag === view.tag);
  byId("tag").replaceChildren(...written(link?.title ?? "a filter that is not in this run"));
  byId("tag").hidden = !view.tag;
  list.replaceChildren();
  extend();
}

function tally() {
  if (isComparison(view.show)) {
    const cases = new Set(found.map((trial) => trial.case)).size;
    const each = found.length > cases ? `, in ${count(found.length)} lines: one for each model or variant` : "";
    return `${plural(cases, "case")} ${byId("show").selectedOptions[0].text.replace(/^./, (first) => first.toLowerCase())}${each}`;
  }
  const all = plural(trials.length, "trial");
  const share = found.length === trials.length ? all : `${count(found.length)} of ${all}`;
  if (!view.tag.startsWith("route-")) return share;
  const calls = found.flatMap((trial) => trial.tags).filter((tag) => tag === view.tag).length;
  return `${plural(calls, "call")} in ${share}`;
}

function extend() {
  const start = list.children.length;
  list.append(...found.slice(start, start + PAGE).map((trial, at) => entry(trial, start + at)));
  const rest = found.length - list.children.length;
  const textContent = `Show ${Math.min(rest, PAGE)} more of ${count(rest)}`;
  Object.assign(byId("more"), { hidden: rest === 0, textContent });
}

function entry(trial, index) {
  const moved = moveOf(trial, view.show)?.values.filter(hasMoved);
  const change = moved?.map(([metric, before, after]) => `${metric} ${before} → ${after}`).join(", ");
  const link = make(
    "a",
    TONES[trial.kind],
    make("span", "pill", pill(trial)),
    make("span", "", make("b", "", title(trial)), make("small", "", origin(trial))),
    make("span", "said", make("span", "", trial.prompt), make("small", "why", trial.reason), change && make("small", "change", change)),
    make("small", "", trial.time),
  );
  // The list is one stop for Tab, and the arrows move within it.
  return make("li", "", Object.assign(link, { href: address({ case: idOf(trial) }), tabIndex: index === 0 ? 0 : -1 }));
}

function focusEntry(index) {
  if (!found[index]) return;
  while (list.children.length <= index) extend();
  list.querySelector("[tabindex='0']").tabIndex = -1;
  const link = list.children[index].firstChild;
  link.tabIndex = 0;
  link.focus();
}

// ---- One trial ----

function open(trial) {
  const move = moveOf(trial, view.show);
  opened = found.findIndex((it) => it === trial || (move && it.case === trial.case && it.side === trial.side));
  const other = ({ shift, show, pairing }) => {
    const href = address({ show, case: idOf(trial) });
    const words = `${shift === "broke" ? "Broke" : "Fixed"} against ${pairing.before.title}`;
    return Object.assign(make("a", "onward", words), { href });
  };
  const others = movesOf(trial).filter((it) => it.show !== view.show);
  byId("trial-title").replaceChildren(make("small", "", origin(trial)), ...written(title(trial)));
  byId("trial-body").replaceChildren(make("div", "", others.length > 0 && make("p", "others", others.map(other)), move ? sideBySide(trial, move) : sheet(trial)));
  byId("previous").disabled = opened <= 0;
  byId("next").disabled = opened < 0 || opened === found.length - 1;
  dialog.classList.toggle("wide", Boolean(move));
  if (!dialog.open) dialog.showModal();
  if (!dialog.querySelector("button:enabled:focus")) byId("trial-body").focus();
  byId("trial-body").scrollTop = 0;
}

function close() {
  dialog.close();
  if (opener) opener.focus();
  else if (location.hash.startsWith("#cases")) focusEntry(opened);
  opener = null;
}

function turnTo(step) {
  const trial = opened >= 0 && found[opened + step];
  if (trial) go(address({ case: idOf(trial) }), "trials");
}

const dismiss = () => go(address({ case: "" }));

// ---- Keys and clicks ----

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = { j: 1, k: -1 }[event.key];
  const step = letter ?? { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (dialog.open) {
    if (letter) turnTo(letter);
    else if (event.key === "Escape") dismiss();
    else return;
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

function onClick(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  // A link to where the address already points raises no event.
  if (!link.hash.startsWith("#cases?")) return void (link.hash === location.hash && reveal());
  event.preventDefault();
  const opensTrial = viewOf(link.hash).case !== "";
  const isInside = dialog.contains(link);
  if (opensTrial && !isInside) opener = list.contains(link) ? null : link;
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

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
addEventListener("popstate", onAddress);
search.addEventListener("input", () => go(address({ q: search.value, case: "" }), "letters"));
search.addEventListener("change", () => history.state?.series === "letters" && history.replaceState({}, ""));
for (const key of MENUS) {
  // A cell or a slice belongs to one test.
  const also = key === "test" ? { tag: "" } : {};
  byId(key).addEventListener("change", () => go(address({ [key]: byId(key).value, case: "", ...also })));
}
byId("tag").addEventListener("click", () => (go(address({ tag: "", case: "" })), search.focus()));
byId("more").addEventListener("click", () => focusEntry(list.children.length));
byId("previous").addEventListener("click", () => turnTo(-1));
byId("next").addEventListener("click", () => turnTo(1));
byId("close").addEventListener("click", dismiss);
dialog.addEventListener("mousedown", (event) => event.target === dialog && (event.preventDefault(), dismiss()));
dialog.addEventListener("cancel", (event) => (event.preventDefault(), dismiss()));

orient(document.querySelector("main"));
byId("browser").hidden = false;
draw(viewOf(location.hash));
reveal();
history.replaceState({}, "");
