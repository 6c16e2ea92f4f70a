// Whatever a reader chose is an address, which can be sent, survives a reload and obeys Back.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { counts, listed, sheet, visit } = require("./pages.js");

/**
 * All that the reader chose, and what the page shows for it.
 * @param {import("./pages.js").Page} page
 */
const state = (page) =>
  page.evaluate(() => ({
    controls: [...document.querySelectorAll("input"), ...document.querySelectorAll("select")].map(({ value }) => value),
    status: [...document.querySelectorAll(".status > :not([hidden])")].map((part) => part.textContent),
    list: document.querySelector("#list")?.textContent,
    trial: document.querySelector("dialog[open]")?.textContent,
  }));

test("each step can be reloaded, sent, undone and done again", () =>
  visit("variants.html", {}, async (page) => {
    const steps = [
      () => page.selectOption("#model", "big"),
      () => page.selectOption("#variant", "terse"),
      () => page.locator("#search").pressSequentially("a&b #1"),
      () => page.locator("#list a").last().click(),
      () => page.keyboard.press("Escape"),
      () => page.selectOption("#show", "failed"),
      () => page.getByTitle("expected buy, called sell").first().click(),
      () => page.click("#tag"),
      () => page.locator(".moves .case").first().click(),
    ];
    const states = [await state(page)];
    const other = await page.context().newPage();
    for (const step of steps) {
      await step();
      const now = await state(page);
      assert.notDeepEqual(now, states.at(-1), String(step));
      states.push(now);
      await other.goto("about:blank");
      await other.goto(page.url());
      assert.deepEqual(await state(other), now, `sent: ${step}`);
      await page.reload();
      assert.deepEqual(await state(page), now, `reloaded: ${step}`);
    }
    for (const earlier of states.toReversed().slice(1)) {
      await page.goBack();
      assert.deepEqual(await state(page), earlier);
    }
    for (const later of states.slice(1)) {
      await page.goForward();
      assert.deepEqual(await state(page), later);
    }
  }));

test("the menus choose a model, a variant or both", () =>
  visit("variants.html", {}, async (page) => {
    await page.selectOption("#variant", "terse");
    await counts(page, "12 of 24 trials");
    await page.selectOption("#model", "big");
    await page.selectOption("#show", "failed");
    assert.deepEqual(await listed(page), ["arabic"]);
    assert.match(page.url(), /#cases\?model=big&variant=terse&show=failed$/);
  }));

test("an example opens its own trial, and Back returns to it", () =>
  visit("variants.html", {}, async (page) => {
    const example = page.locator(".examples dt", { hasText: "big [terse]" }).locator("a");
    await example.scrollIntoViewIfNeeded();
    const place = await page.evaluate(() => scrollY);
    await example.click();
    assert.match(await sheet(page), /^big \[terse\] · repeat 1 · shop\s+arabic/);
    await page.goBack();
    assert.deepEqual([await page.locator("dialog").isVisible(), await page.evaluate(() => scrollY)], [false, place]);
  }));

test("an address from another run's page says what this one lacks", () =>
  visit("run.html", {}, async (page) => {
    await page.goto(`${page.url()}#cases?test=gone&variant=%3Cb%3E&tag=slice-0&show=broke-baseline&case=0-0-0&q=%E0%A4%A`);
    await counts(page, /^0 cases broke/);
    assert.equal(await page.locator("#test option:checked").innerText(), "gone (not in this run)");
    assert.match(await page.locator("#browser").innerText(), /a filter that is not in this run[^]*does not hold/);
  }));
