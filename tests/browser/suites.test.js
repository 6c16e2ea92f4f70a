// A run of a service with several suites, which has slices, a judge, turns, a sub-agent and a check.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { counts, listed, openTrial, sheet, visit } = require("./pages.js");

/** @param {import("./pages.js").Page} page */
const metrics = (page) => page.locator(".metrics .pill").allInnerTexts();

test("each test has its verdict and its cases, and a slice leads to what the judge failed", () =>
  visit("suites.html", {}, async (page) => {
    assert.equal(await page.locator("h1").innerText(), "FAILED. 0 of 2 tests passed");
    assert.deepEqual((await page.locator(".failure h3").allInnerTexts()).sort(), ["ledger", "weather"]);
    assert.match(await page.locator(".overview").innerText(), /the judge 200 tokens in/);
    await page.selectOption("#test", "weather");
    await counts(page, "3 of 4 trials");
    await page.getByTitle("region = south").first().click();
    assert.deepEqual(await listed(page), ["Lima"]);
    await openTrial(page, "Lima");
    assert.ok((await metrics(page)).includes("✕ rubric (judged)"));
    assert.match(await sheet(page), /It is curt\.[^]*judge mock:judge/);
  }));

test("turns are numbered, and a sub-agent's calls stand apart under the call that asked it", () =>
  visit("suites.html", {}, async (page) => {
    await openTrial(page, "twice");
    assert.deepEqual(await page.locator(".turn-number").allInnerTexts(), ["Turn 1", "Turn 2"]);
    const calls = await page.locator(".turn.call").allInnerTexts();
    assert.deepEqual(
      calls.map((call) => call.match(/call \d\s+[a-z]+_(weather|gauge)/)?.[0].replace(/\s+/g, " ")),
      ["call 1 get_weather", "call 2 read_gauge", "call 3 get_weather", "call 4 read_gauge"],
    );
    const threads = await page.locator(".thread").allInnerTexts();
    assert.equal(threads.length, 2);
    for (const thread of threads) assert.match(thread, /^Sub-agent[^]*read_gauge[^]*The gauge reads 9/);
  }));

test("a trial shows its check's verdict and words, and the service's response", () =>
  visit("suites.html", {}, async (page) => {
    await openTrial(page, "ledger");
    const shown = await metrics(page);
    assert.ok(shown.includes("✓ selection") && shown.includes("✕ check"), String(shown));
    assert.match(await sheet(page), /the ledger is empty[^]*Response\s+\{"said": "It is foggy\.", "escalate": false\}/);
  }));
