// Uses the pages that tests/e2e/report/browser.rs wrote into the folder PAGES, as a reader would.
"use strict";

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { loadavg } = require("node:os");
const { delimiter, join } = require("node:path");
const { after, test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
const launched = chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(async () => (await launched).close());

/** Runs `use` on a page, which must make no request and raise no error meanwhile. */
async function visit(file, options, use) {
  const context = await (await launched).newContext({ offline: true, ...options });
  const page = await context.newPage();
  const address = pathToFileURL(join(process.env.PAGES, file)).href;
  const trouble = [];
  page.on("request", (request) => request.url() !== address && trouble.push(request.url()));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  await page.goto(address);
  await use(page, trouble);
  assert.deepEqual(trouble, []);
  await context.close();
}

const listed = (page) => page.locator("#list b").allTextContents();
const focused = (page) => page.evaluate(() => document.activeElement.id || document.activeElement.innerText);
const sheet = (page) => page.locator("dialog").innerText();

test("markup in a reply is shown as it was written, and never runs", () =>
  visit("run.html", {}, async (page) => {
    await page.fill("#search", "onerror");
    await page.locator("#list button").first().click();
    const shown = process.env.MARKUP.replace("\u202e", "\\u{202e}");
    assert.equal(await page.locator(".turn.assistant .words").textContent(), shown);
    assert.deepEqual(await page.evaluate(() => [window.ran, document.images.length]), [undefined, 0]);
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
    await page.getByText("3 of 44 trials").waitFor();
    assert.deepEqual(await listed(page), ["c0", "c2", "c4"]);
    await page.click("#tag");
    assert.equal(await page.locator("#count").innerText(), "40 of 44 trials");
    await page.getByTitle("kind = rare").last().click();
    await page.getByText("4 of 44 trials").waitFor();
    assert.deepEqual(await listed(page), ["c0", "c1", "c2", "c3"]);
  }));

test("search finds arguments, and a case shows the expected beside the actual", () =>
  visit("run.html", {}, async (page) => {
    await page.fill("#search", "ATLANTIS weather");
    assert.deepEqual(await listed(page), ["c1", "c3"]);
    await page.locator("#list button").first().click();
    assert.deepEqual(await page.locator(".diff mark").allTextContents(), ["town 1", "Atlantis"]);
    await page.click("#close");
    await page.selectOption("#show", "passed");
    assert.deepEqual(await listed(page), []);
  }));

test("all of it works by keyboard", () =>
  visit("run.html", {}, async (page) => {
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await page.getByTitle("expected weather, called clock").focus();
    await press("Enter");
    await page.getByText("3 of 44 trials").waitFor();
    await press("Tab");
    assert.equal(await focused(page), "search");
    await press("Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter");
    assert.match(await sheet(page), /Weather in town 2/);
    await press("j");
    assert.match(await sheet(page), /Weather in town 4/);
    await press("Escape");
    await page.locator("#list button:focus", { hasText: "c4" }).waitFor();
    await press("/", "c", "2");
    assert.deepEqual(await listed(page), ["c2"]);
  }));

for (const file of ["run.html", "health.html"]) {
  test(`${file} fits a phone, and is dark in the dark`, () =>
    visit(file, { viewport: { width: 320, height: 640 } }, async (page) => {
      const overflow = (selector) => page.locator(selector).evaluate((it) => it.scrollWidth - it.clientWidth);
      await page.evaluate(() => document.querySelectorAll("details").forEach((it) => (it.open = true)));
      assert.equal(await overflow("html"), 0);
      const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
      assert.ok((await red()) > 200);
      await page.emulateMedia({ colorScheme: "dark" });
      assert.ok((await red()) < 50);
      if (file === "health.html") return;
      await page.locator("#list button").first().click();
      assert.equal(await overflow("#trial-body"), 0);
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
    await page.locator("#list button").click();
    const parts = [/Parcel P9990X/, /1\. lookup\s*score 0/, /✕ grounded/, /tool lookup\s*ok, 200 ms/, /rule overdue/, /"name": "rail"/];
    for (const part of parts) assert.match(await sheet(page), part);
    const share = (bar) => bar.offsetWidth / bar.parentElement.offsetWidth;
    assert.equal((await page.locator(".step.good .track i").evaluate(share)).toFixed(1), "0.2");
  }));
