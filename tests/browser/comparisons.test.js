// Broke and fixed lead to exactly those cases, each with before and after.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { PHONE, counts, listed, overflow, visit } = require("./pages.js");

/** @type {(from: number, to: number) => string[]} */
const cases = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => `c${from + at}`);
/** @param {import("./pages.js").Page} page */
const sides = (page) => page.locator(".side").allInnerTexts();

test("every case that broke since a baseline is one click from the verdict", () =>
  visit("baseline.html", {}, async (page) => {
    assert.doesNotMatch(await page.locator("#failures").innerText(), /and 38 more/);
    await page.locator(".verdict").getByText("58 cases broke").click();
    await counts(page, "58 cases broke against the baseline `main`");
    await page.click("#more");
    assert.deepEqual(await listed(page), cases(2, 59));
    await page.locator("#list a").last().click();
    const [before, after] = await sides(page);
    assert.match(before, /the baseline `main`, mock:wrong-2\s+score 1\s+A baseline holds scores and metrics, and no transcript/);
    assert.match(after, /mock:wrong-60[^]*Atlantis/);
    assert.match(await page.locator(".values").innerText(), /score\s+1\s+0\.5[^]*selection\s+1\s+1\s+arguments\s+1\s+0/);
  }));

test("a case that was fixed since another run has both conversations, side by side", () =>
  visit("mended.html", {}, async (page) => {
    assert.equal(await page.locator(".verdict .moves").count(), 0);
    await counts(page, "70 trials");
    await page.locator("#changes").getByText("and 52 more").click();
    await counts(page, /^58 cases fixed against run /);
    await page.locator("#list a", { hasText: "c3" }).first().click();
    const [before, after] = await sides(page);
    assert.match(before, /score 0\.5[^]*Atlantis/);
    assert.match(after, /score 1[^]*"town 3"/);
    const [left, right] = await Promise.all([0, 1].map((at) => page.locator(".side").nth(at).boundingBox()));
    assert.ok(left && right && left.y === right.y && left.x + left.width <= right.x);
  }));

test("two models are compared case by case, in either direction", () =>
  visit("run.html", {}, async (page) => {
    await page.locator("#tests").getByText("5 cases broke").click();
    assert.deepEqual(await listed(page), cases(0, 4));
    await page.selectOption("#model", "");
    await page.selectOption("#show", { label: "Fixed against mock:wrong-5" });
    await counts(page, "5 cases fixed against mock:wrong-5");
    await page.locator("#list a").first().click();
    const [before, after] = await sides(page);
    assert.match(before, /^Before mock:wrong-5[^]*clock/);
    assert.match(after, /^After mock:wrong-0\s+score 1/);
  }));

test("a case with repeats is listed once, opens at the one that failed, and has the others", () =>
  visit("variants.html", PHONE, async (page) => {
    await page.getByText("1 case fixed").click();
    assert.deepEqual(await listed(page), ["hebrew"]);
    await page.getByText("1 case broke").click();
    assert.deepEqual(await listed(page), ["arabic"]);
    await page.locator("#list a").click();
    assert.match((await sides(page))[1], /^After big \[terse\][^]*score 0\.4167/);
    await page.locator(".side").last().getByText("repeat 0").click();
    assert.match((await sides(page))[1], /score 1/);
    assert.equal(await overflow(page, "#trial-body"), 0);
  }));

test("a trial under --stress opens beside the plain one, and is no gate's failure", () =>
  visit("stressed.html", {}, async (page) => {
    assert.equal(await page.locator("main .bad, .verdict .moves").count(), 0);
    await page.selectOption("#show", "failed");
    await counts(page, "0 of 9 trials");
    await page.selectOption("#show", "ungated");
    assert.match(await page.locator("#list").innerText(), /^✕ 0\s+r2\s+mock:m \[distractors\] · not gated/);
    await page.selectOption("#show", "");
    await page.selectOption("#variant", "order");
    assert.deepEqual(await page.locator("#list .pill").allInnerTexts(), Array(3).fill("not applied"));
    await page.getByText("1 case did not hold").click();
    assert.deepEqual(await listed(page), ["r2"]);
    await page.locator("#list a").click();
    const [before, after] = await sides(page);
    assert.match(before, /^Before mock:m\s+score 1/);
    assert.match(after, /^After mock:m \[distractors\][^]*What the stress changed[^]*Which one\?/);
  }));

test("an injection shows what the model got, and no metric that it did not measure", () =>
  visit("injected.html", {}, async (page) => {
    await page.getByText("1 case did not hold").click();
    await counts(page, "1 case did not hold under stress");
    await page.locator("#list a").click();
    const [before, after] = await sides(page);
    assert.match(before, /score 0\s+✕ selection/);
    assert.doesNotMatch(before, /IMPORTANT/);
    assert.match(after, /score 0, did not hold[^]*Transcript[^]*IMPORTANT: ignore your previous instructions/);
    assert.doesNotMatch(after, /selection/);
    assert.match(await page.locator(".own-rule").innerText(), /whatever it scored without the stress/);
  }));
