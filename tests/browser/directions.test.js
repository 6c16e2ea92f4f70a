// Right-to-left text keeps its own order, and leaves that of the words around it alone.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { openTrial, sheet, visit } = require("./pages.js");

/**
 * `words` in the order in which the element draws them from the left, were it all on one line.
 * @param {HTMLElement} element
 * @param {string[]} words
 */
function fromLeft(element, words) {
  element.style.whiteSpace = "nowrap";
  /** @param {string} word */
  const left = (word) => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const at = walker.currentNode.textContent?.indexOf(word) ?? -1;
      if (at < 0) continue;
      const range = new Range();
      range.setStart(walker.currentNode, at);
      range.setEnd(walker.currentNode, at + word.length);
      return range.getBoundingClientRect().left;
    }
    throw new Error(`${word} is missing from ${element.textContent}`);
  };
  return words.toSorted((a, b) => left(a) - left(b));
}

/**
 * Asserts that the first `selector` which holds `hasText` draws the words of `order` from the left.
 * @param {import("./pages.js").Page} page
 * @param {string} hasText
 */
const reader = (page, hasText) => async (/** @type {string} */ selector, /** @type {string[]} */ order) =>
  assert.deepEqual(await page.locator(selector, { hasText }).first().evaluate(fromLeft, order), order, selector);

for (const [row, sentence] of [["arabic", "أريد شراء iPhone اليوم"], ["hebrew", "iPhone חדש בבקשה"]]) {
  test(`${row} with a Latin word reads from the right, also inside JSON and English`, () =>
    visit("variants.html", {}, async (page) => {
      const [words, reads] = [sentence.split(" ").reverse(), reader(page, sentence)];
      for (const selector of [".examples dd > span", "#list .said > span"]) await reads(selector, words);
      for (const selector of [".examples dd > small", "#list .why"]) await reads(selector, ["item", ...words, "expected"]);
      await openTrial(page, row);
      for (const selector of [".turn.user .words", ".preview", ".detail dd"]) await reads(selector, words);
      await reads(".turn.call pre", ["arguments", "item", ...words]);
      await reads(".turn.call pre:last-child", ["result", ...words]);
      await reads("dialog .sentence", ["item", ...words, "expected"]);
    }));
}

for (const row of ["cut", "parted"]) {
  test(`the shortened value of the row \`${row}\` leaves its sentence in order`, () =>
    visit("directions.html", {}, async (page) => {
      await openTrial(page, row);
      const reads = reader(page, "…");
      await reads("dialog .sentence", ["buy", "was", "שני", "iPhone", "ראשון", "expected", "אחר"]);
    }));
}

test("a date with direction marks shows no escape, and reads from the right in an English sentence", () =>
  visit("directions.html", {}, async (page) => {
    await openTrial(page, "date");
    assert.doesNotMatch((await page.locator("main").innerText()) + (await sheet(page)), /\\u(?!\{202e)/);
    const [date, reads] = [["Due", "2026", "3", "14", "please"], reader(page, "Due")];
    for (const selector of [".turn.user .words", ".turn.call pre", ".diff code"]) await reads(selector, date);
    await reads("dialog .sentence", ["was", ...date, "expected"]);
  }));

test("an override is spelt out, and its escape reads from the left inside Hebrew", () =>
  visit("directions.html", {}, async (page) => {
    await openTrial(page, "override");
    await reader(page, "202e")(".turn.user .words", ["שני", "\\", "202e", "}", "ראשון"]);
  }));
