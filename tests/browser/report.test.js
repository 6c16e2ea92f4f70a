// The parts of a page, used as a reader would.
"use strict";

const assert = require("node:assert/strict");
const { loadavg } = require("node:os");
const { test } = require("node:test");
const { PHONE, counts, focused, listed, overflow, sheet, variable, visit } = require("./pages.js");

test("markup in a reply is shown as it was written, and never runs", () =>
  visit("run.html", {}, async (page) => {
    await page.fill("#search", "onerror");
    await page.locator("#list a").first().click();
    const shown = variable("MARKUP").replace("\u202e", "\\u{202e}");
    assert.equal(await page.locator(".turn.assistant .words").textContent(), shown);
    assert.deepEqual(await page.evaluate(() => ["ran" in window, document.images.length]), [false, 0]);
  }));

test("the policy refuses markup, and loads nothing", () =>
  visit("run.html", {}, async (page, trouble) => {
    await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
    await assert.rejects(page.evaluate(() => fetch("data:,")), /Failed to fetch/);
    assert.match(trouble.splice(0).join(), /Content Security Policy/);
  }));

test("the verdict and the figures need no script", () =>
  visit("run.html", { javaScriptEnabled: false }, async (page) => {
    assert.equal(await page.locator("h1").innerText(), "FAILED. 0 of 2 tests passed");
    assert.match(await page.locator("#failures").innerText(), /gate failed for kind = rare/);
    assert.ok(await page.locator(".heat").first().isVisible());
    assert.match(await page.locator("#cases").innerText(), /needs JavaScript/);
  }));

test("a cell of the heat map, and a slice, list their own cases", () =>
  visit("run.html", {}, async (page) => {
    await page.getByTitle("expected weather, called clock").click();
    await counts(page, "3 calls in 3 of 44 trials");
    assert.deepEqual(await listed(page), ["c0", "c2", "c4"]);
    await page.click("#tag");
    assert.equal(await page.locator("#count").innerText(), "20 of 44 trials");
    await page.getByTitle("kind = rare").last().click();
    await page.getByText("4 of 44 trials").waitFor();
    assert.deepEqual(await listed(page), ["c0", "c1", "c2", "c3"]);
  }));

test("search finds arguments, and a case shows the expected beside the actual", () =>
  visit("run.html", {}, async (page) => {
    await page.fill("#search", "ATLANTIS weather");
    assert.deepEqual(await listed(page), ["c1", "c3"]);
    await page.locator("#list a").first().click();
    assert.deepEqual(await page.locator(".diff mark").allTextContents(), ["town 1", "Atlantis"]);
    await page.click("#close");
    await page.selectOption("#show", "passed");
    assert.deepEqual(await listed(page), []);
  }));

test("all of it works by keyboard", () =>
  visit("run.html", {}, async (page) => {
    /** @param {string[]} keys */
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await page.getByTitle("expected weather, called clock").focus();
    await press("Enter");
    await counts(page, "3 calls in 3 of 44 trials");
    await press("Tab");
    assert.equal(await focused(page), "search");
    await press("Tab", "Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter");
    assert.match(await sheet(page), /Weather in town 2/);
    await press("j");
    assert.match(await sheet(page), /Weather in town 4/);
    await press("Escape");
    await page.locator("#list a:focus", { hasText: "c4" }).waitFor();
    await press("/", "c", "2");
    assert.deepEqual(await listed(page), ["c2"]);
  }));

test("j leads into the list from anywhere on the page, and is a letter in the search", () =>
  visit("run.html", {}, async (page) => {
    const [first, second] = await page.locator("#list a").allTextContents();
    await page.keyboard.press("j");
    assert.equal(await focused(page), first);
    await page.keyboard.press("j");
    assert.equal(await focused(page), second);
    await page.locator("#search").press("j");
    assert.equal(await page.inputValue("#search"), "j");
  }));

test("j starts at a line in view once the list has been scrolled", () =>
  visit("run.html", {}, async (page) => {
    await page.locator("#list a").last().scrollIntoViewIfNeeded();
    await page.keyboard.press("j");
    assert.ok((await page.locator("#list a").allTextContents()).indexOf(await focused(page)) > 10);
  }));

test("a long model's name leaves its variant in sight", () =>
  visit("directions.html", {}, async (page) => {
    assert.match(await page.locator("#list .origin").first().innerText(), /instruct-2026 \[temperature=0\]/);
    assert.equal(await overflow(page, "#list .origin >> nth=0"), 0);
  }));

test("a cell says how many calls it counts, and in how many trials", () =>
  visit("variants.html", {}, async (page) => {
    const cell = page.getByTitle("expected buy, called sell").first();
    assert.equal(await cell.innerText(), "4");
    await cell.click();
    await counts(page, "4 calls in 2 of 24 trials");
  }));

test("a score reads the same in the list and in its trial", () =>
  visit("variants.html", {}, async (page) => {
    assert.equal(await page.locator("#list .pill").first().innerText(), "✕ 0.4167");
    await page.locator("#list a").first().click();
    assert.equal(await page.locator("dialog .pill").first().innerText(), "score 0.4167");
  }));

test("a trace shows the user's image and the tool's", () =>
  visit("images.html", {}, async (page) => {
    await page.locator("#list a").click();
    /** @param {HTMLImageElement[]} images */
    const widths = (images) => Promise.all(images.map((image) => image.decode().then(() => image.naturalWidth)));
    const [map, sky, ...others] = await page.locator("dialog img").evaluateAll(widths);
    assert.deepEqual([map > 320, sky, others], [true, 1, []]);
  }));

const PAGES = ["run", "baseline", "variants", "directions", "suites", "production", "images", "health", "few", "hours"];
for (const file of PAGES.map((name) => `${name}.html`)) {
  test(`${file} fits a phone, and is dark in the dark`, () =>
    visit(file, PHONE, async (page) => {
      await page.evaluate(() => document.querySelectorAll("details").forEach((it) => (it.open = true)));
      assert.equal(await overflow(page, "html"), 0);
      const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
      assert.ok((await red()) > 200);
      await page.emulateMedia({ colorScheme: "dark" });
      assert.ok((await red()) < 50);
      if ((await page.locator("#list").count()) === 0) return;
      await page.locator("#list a").first().click();
      assert.equal(await overflow(page, "#trial-body"), 0);
    }));
}

test("10,000 trials are all there, each with its transcript, trace, calls and data", (t) =>
  visit("large.html", {}, async (page) => {
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    t.diagnostic(`opened in ${Math.round(await page.evaluate(painted))} ms, at load ${loadavg()[0].toFixed(1)}`);
    assert.equal(await page.locator("#count").innerText(), "10,000 trials");
    await page.click("#more");
    assert.equal((await listed(page)).length, 100);
    await page.fill("#search", "P9999X");
    assert.deepEqual(await listed(page), ["o9999"]);
    await page.fill("#search", "P9990X");
    await page.locator("#list a").click();
    const parts = [/Parcel P9990X/, /1\. lookup\s*score 0/, /✕ grounded/, /tool lookup\s*ok, 200 ms/, /rule overdue/, /"name": "rail"/];
    for (const part of parts) assert.match(await sheet(page), part);
    /** @param {HTMLElement} bar */
    const share = (bar) => bar.offsetWidth / (bar.parentElement?.offsetWidth ?? 0);
    assert.equal((await page.locator(".step.good .track i").evaluate(share)).toFixed(1), "0.2");
  }));

test("closing a trial far down the list draws only its own page, from which the others are reached", () =>
  visit("large.html", {}, async (page) => {
    await page.fill("#search", "P9999X");
    const link = await page.locator("#list a").getAttribute("href");
    await page.goto(page.url().split("#")[0] + link?.replace("q=P9999X&", ""));
    await page.keyboard.press("Escape");
    await page.locator("#list a:focus", { hasText: "o9999" }).waitFor();
    assert.equal((await listed(page)).length, 50);
    assert.equal(await page.locator("#earlier").innerText(), "Show 50 earlier of 9,950");
    await page.click("#earlier");
    const rows = await listed(page);
    assert.equal(new Set(rows).size, 100);
    assert.equal(await page.locator("#list a:focus b").innerText(), rows[49]);
    assert.equal(await page.locator("#list [tabindex='0']").count(), 1);
  }));
