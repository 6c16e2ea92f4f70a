// Gives each line, and each value that a line quotes, a direction of its own. So an Arabic value
// keeps its order in JSON or in an English reason, and does not reorder the words around it.

/** A letter of a right-to-left script, or a mark, an embedding or an isolate of that direction. */
const RIGHT_TO_LEFT =
  /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}\u200f\u202b\u2067]/u;

/** A value in quotes or in backticks. One that was shortened has an ellipsis in place of a quote. */
const QUOTATION = (() => {
  const start = /(?<![\p{L}\p{N}\\])"|(?<=^|\s)(?=…\S)/u;
  // Hebrew has quotation marks inside words too.
  const character = /[^"\\]|\\.|(?<=\p{L})"(?=\p{L})/u;
  const end = /"(?![\p{L}\p{N}])|(?<=…)(?=[,;]? [a-z(·]|\))|$/u;
  return new RegExp(`(?:${start.source})((?:${character.source})*?)(?:${end.source})|\`([^\`]*)\``, "dgu");
})();

/** What follows labels such as `result: `, unless it is JSON. */
const LABELLED = /^(?:[\w. ]+: )+([^{[].*)/d;

/**
 * What needs its own direction wherever it stands: a date whose marks make it read from the right,
 * and the note that says where a text was cut.
 */
const PHRASE = /(?<![\p{N}/.-])[\p{N}/.-]+(?:[\u200f\u061c][/.-]\p{N}+)+|\([\d,]+ more characters\)/gu;

/** A character that is spelt out, such as an override. Its backslash would otherwise drift. */
const ESCAPE = /\\u\{[0-9a-f]+\}/g;

/**
 * By the first word, as browsers do, or by most words: a sentence may begin with a product's name.
 * @param {string} text
 */
function direction(text) {
  const words = text.replace(ESCAPE, "").match(/\p{L}[\p{L}\p{M}]*/gu) ?? [text];
  const own = words.filter((word) => RIGHT_TO_LEFT.test(word));
  return own[0] === words[0] || own.length * 2 > words.length ? "rtl" : "ltr";
}

/**
 * @param {string} line
 * @returns {Extent[]}
 */
function quotations(line) {
  const quoted = [...line.matchAll(QUOTATION)].flatMap(({ indices }) => (indices ? [indices[1] ?? indices[2]] : []));
  const labelled = line.match(LABELLED)?.indices?.[1];
  return quoted.length === 0 && labelled ? [labelled] : quoted.filter((extent) => extent !== undefined);
}

/** @type {(text: string, pattern: RegExp) => Extent[]} */
const matches = (text, pattern) => [...text.matchAll(pattern)].map(({ 0: found, index }) => [index, index + found.length]);

/**
 * `text` as nodes, with the part `marked` highlighted.
 * @param {string} text
 * @param {Extent} [marked]
 * @returns {(Node | string)[]}
 */
function written(text, marked = [0, 0]) {
  /** @typedef {(start: number, end: number) => (Node | string)[]} Writer */

  /** @type {Writer} */
  const plain = (start, end) => {
    const [from, to] = marked.map((at) => Math.min(Math.max(at, start), end));
    const mark = from < to ? Object.assign(make("mark"), { textContent: text.slice(from, to) }) : "";
    return [text.slice(start, from), mark, text.slice(to, end)].filter(Boolean);
  };
  if (!RIGHT_TO_LEFT.test(text)) return plain(0, text.length);

  /** @type {(className: string, words: string, nodes: (Node | string)[]) => Node} */
  const isolate = (className, words, nodes) => {
    const element = Object.assign(make("bdi", className), { dir: direction(words) });
    for (const node of nodes) element.append(node);
    return element;
  };

  /**
   * A writer that isolates the parts which `find` gives. `write` writes them, and what lies between.
   * @type {(find: (words: string) => Extent[], write: Writer) => Writer}
   */
  const isolating = (find, write) => (start, end) => {
    let at = start;
    const parts = find(text.slice(start, end)).flatMap((extent) => {
      const [from, to] = extent.map((offset) => start + offset);
      const before = write(at, from);
      at = to;
      return [...before, isolate("", text.slice(from, to), write(from, to))];
    });
    return [...parts, ...write(at, end)];
  };
  const writeWords = isolating((words) => matches(words, ESCAPE), plain);
  const writeLine = isolating(quotations, isolating((words) => matches(words, PHRASE), writeWords));

  return matches(text, /[^\n]+|\n+/g).flatMap(([start, end]) => {
    const line = text.slice(start, end);
    if (!RIGHT_TO_LEFT.test(line)) return plain(start, end);
    // Only the words outside its quotations say which way a line runs.
    const bounds = [0, ...quotations(line).flat()];
    const unquoted = bounds.map((from, at) => (at % 2 === 0 ? line.slice(from, bounds[at + 1]) : ""));
    return [isolate("line", unquoted.join(" "), writeLine(start, end))];
  });
}

/**
 * Does the same for the text that the page came with.
 * @param {Element} root
 */
function orient(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    const text = walker.currentNode;
    if (text instanceof Text && RIGHT_TO_LEFT.test(text.data)) texts.push(text);
  }
  for (const text of texts) {
    if (!text.parentElement?.closest("svg, select, .command")) text.replaceWith(...written(text.data));
  }
}
