// Opens the pages that tests/e2e/report/browser.rs wrote into the folder PAGES.
"use strict";

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { delimiter, join } = require("node:path");
const { after } = require("node:test");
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
  page.on("request", (request) => request.url().split("#")[0] !== address && trouble.push(request.url()));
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

const overflow = (page, selector) => page.locator(selector).evaluate((it) => it.scrollWidth - it.clientWidth);
/** Waits until the list's status matches `words`. */
const counts = (page, words) => page.locator("#count").getByText(words, { exact: true }).waitFor({ timeout: 10_000 });
const PHONE = { viewport: { width: 320, height: 640 } };

module.exports = { PHONE, counts, focused, listed, overflow, sheet, visit };
