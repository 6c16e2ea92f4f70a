// Slices, production traces and health, each held to the trials that the run stored.
"use strict";

const assert = require("node:assert/strict");
const { join } = require("node:path");
const { test } = require("node:test");
const { PHONE, counts, listed, overflow, sheet, variable, visit } = require("./pages.js");

/** @typedef {{ test: string, row: string, score: number }} Scored */
/** @typedef {Scored & { labels: Record<string, string>, metrics: Record<string, number> }} Stored */

/** @type {(name: string) => Stored[]} */
const stored = (name) => require(join(variable("PAGES"), name));

/** @type {(trials: Stored[], of: (trial: Stored) => number) => string} */
const percent = (trials, of) => `${((100 * trials.reduce((sum, trial) => sum + of(trial), 0)) / trials.length).toFixed(1)}%`;

/**
 * The trials that have each value of `field`, in the order of the values.
 * @param {Stored[]} trials
 * @param {string} field
 * @returns {[string, Stored[]][]}
 */
function sliced(trials, field) {
  const values = [...new Set(trials.map((trial) => trial.labels[field]))].sort();
  return values.map((value) => [value, trials.filter((trial) => trial.labels[field] === value)]);
}

test("each slice of a real model's run has its score, and leads to its cases", () =>
  visit("recorded.html", {}, async (page) => {
    const slices = sliced(stored("recorded.json"), "intent");
    assert.ok(slices.length > 2);
    for (const [intent, trials] of slices) {
      const link = page.getByTitle(`intent = ${intent}`, { exact: true });
      assert.equal(await page.locator("tr", { has: link }).locator(".value").innerText(), percent(trials, (it) => it.score));
      await link.click();
      assert.deepEqual((await listed(page)).sort(), trials.map((trial) => trial.row).sort());
    }
  }));

const logged = () => stored("production.json").filter((trial) => trial.test.endsWith("every_conversation"));

test("production traces stand apart, and a day leads to its conversations", () =>
  visit("production.html", {}, async (page) => {
    assert.doesNotMatch(await page.locator("#tests").innerText(), /every_conversation/);
    assert.doesNotMatch(await page.locator("#production .overview").innerText(), /release/);
    const [day, trials] = sliced(logged(), "day")[3];
    const failed = trials.filter((trial) => trial.score < 1);
    await page.locator("#production").getByTitle(`day = ${day}`).click();
    await page.selectOption("#show", "failed");
    await counts(page, `${failed.length} of ${logged().length + 1} trials`);
    await page.locator("#list a").first().click();
    assert.match(await sheet(page), /^production[^]*thu-\d+[^]*Where is order[^]*tool lookup_order\s*error/);
  }));

test("health with --run has the run's metric for each day", () =>
  visit("week.html", {}, async (page) => {
    const cells = await page.locator(".panel tr", { hasText: "paid" }).locator("td[data-period]").allInnerTexts();
    const expected = sliced(logged(), "day").map(([, trials]) => [percent(trials, (it) => it.metrics.paid), `n = ${trials.length}`]);
    assert.deepEqual(cells.map((cell) => [cell.match(/[\d.]+%/)?.[0], cell.match(/n = \d+/)?.[0]]), expected);
  }));

test("on a phone, health shows the whole week and breaks no name", () =>
  visit("week.html", PHONE, async (page) => {
    assert.equal(await overflow(page, ".panel"), 0);
    /** @param {Element} cell */
    const isCut = (cell) => cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > innerWidth;
    const row = page.locator(".panel tr", { hasText: "rail_adapter" }).first();
    for (const cell of await row.locator("td[data-period]").all()) assert.equal(await cell.evaluate(isCut), false);
    assert.equal(await row.locator("td[data-period]:visible").count(), 7);
    /** @param {HTMLElement[]} names */
    const broken = (names) =>
      names.filter((name) => !name.innerText.includes(" ") && name.getClientRects().length > 1).map((name) => name.innerText);
    assert.deepEqual(await page.locator(".panel th span").evaluateAll(broken), []);
  }));
