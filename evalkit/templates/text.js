// Makes elements. What users and models wrote only ever becomes a text node.

/** @param {number} number */
const count = (number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * One of the elements that the page came with.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
function byId(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${kind.name} with the id ${id}`);
}

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function nodesOf(content) {
  if (!content) return [];
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  return content instanceof Node ? [content] : written(content);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Content[]} content
 */
function make(tag, className, ...content) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  // One at a time, since a long text may have more nodes than a call may have arguments.
  for (const node of nodesOf(content)) element.append(node);
  return element;
}
