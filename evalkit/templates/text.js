// Makes elements. What users and models wrote only ever becomes a text node, in its own direction.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** An element. Strings among its children become text, and what is falsy is left out. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat(2)) if (child) element.append(...(child instanceof Node ? [child] : written(child)));
  return element;
}

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** By the first word, as browsers do, or by most words: a sentence may begin with a product's name. */
function direction(text) {
  const words = text.replace(/\\u\{\w+\}/g, "").match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const own = words.filter((word) => RIGHT_TO_LEFT.test(word));
  return own.length > 0 && (own[0] === words[0] || own.length * 2 > words.length) ? "rtl" : "ltr";
}

/** The start and the end of each quotation, or else of what follows a label such as `result: `. */
function quotations(line) {
  // Hebrew has quotation marks inside words too.
  const quoted = [...line.matchAll(/(?<!\p{L})"((?:[^"\\]|\\.)*)"(?!\p{L})/dgu)];
  const labelled = line.match(/^[\w.]+: ([^{[].*)/d);
  return (labelled && quoted.length === 0 ? [labelled] : quoted).map((found) => found.indices[1]);
}

/**
 * `text` as nodes, with the part between `from` and `to` marked. Each line and each quotation has a
 * direction of its own, so that an Arabic value keeps its order in JSON or in an English reason.
 */
function written(text, [from, to] = [0, 0]) {
  const plain = (start, end) => {
    const [a, b] = [from, to].map((at) => Math.min(Math.max(at, start), end));
    const mark = a < b && Object.assign(make("mark"), { textContent: text.slice(a, b) });
    return [text.slice(start, a), mark, text.slice(b, end)].filter(Boolean);
  };
  if (!RIGHT_TO_LEFT.test(text)) return plain(0, text.length);
  const isolate = (className, words, nodes) => {
    const element = Object.assign(make("bdi", className), { dir: direction(words) });
    for (const node of nodes) element.append(node);
    return element;
  };
  return [...text.matchAll(/[^\n]+|\n+/g)].flatMap(({ 0: line, index }) => {
    if (!RIGHT_TO_LEFT.test(line)) return plain(index, index + line.length);
    let [nodes, unquoted, at] = [[], "", 0];
    for (const [start, end] of quotations(line)) {
      nodes.push(plain(index + at, index + start), isolate("", line.slice(start, end), plain(index + start, index + end)));
      [unquoted, at] = [unquoted + line.slice(at, start), end];
    }
    nodes.push(plain(index + at, index + line.length));
    return isolate("line", unquoted + line.slice(at), nodes.flat());
  });
}

/** Does the same for the text that the page came with. */
function orient(root) {
  const [walker, texts] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) if (RIGHT_TO_LEFT.test(walker.currentNode.data)) texts.push(walker.currentNode);
  for (const text of texts) if (!text.parentElement.closest("svg, select, .command")) text.replaceWith(...written(text.data));
}
