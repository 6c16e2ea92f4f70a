// Opens the pages that tests/e2e/report/browser.rs wrote into the folder PAGES.
"use strict";

const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { delimiter, join } = require("node:path");
const { after } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

/**
 * A variable that the Rust side of these tests sets.
 * @param {"PAGES" | "MARKUP" | "PATH"} name
 */
const variable = (name) => process.env[name] ?? assert.fail(`${name} is not set`);

const onPath = variable("PATH").split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
const launched = chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(async () => (await launched).close());

/**
 * Runs `use` on a page, which must make no request and raise no error meanwhile.
 * @param {string} file
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page, trouble: string[]) => Promise<void>} use
 */
async function visit(file, options, use) {
  const context = await (await launched).newContext({ offline: true, ...options });
  const page = await context.newPage();
  const address = pathToFileURL(join(variable("PAGES"), file)).href;
  /** @type {string[]} */
  const trouble = [];
  page.on("request", (request) => request.url().split("#")[0] !== address && trouble.push(request.url()));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  await page.goto(address);
  await use(page, trouble);
  assert.deepEqual(trouble, []);
  await context.close();
}

/** @param {Page} page */
const listed = (page) => page.locator("#list b").allTextContents();

/** @param {Page} page */
const focused = (page) => page.locator(":focus").evaluate((element) => element.id || element.textContent);

/** @param {Page} page */
const sheet = (page) => page.locator("dialog").innerText();

/**
 * Opens the first listed trial that has `words`.
 * @type {(page: Page, words: string | RegExp) => Promise<void>}
 */
const openTrial = (page, words) => page.locator("#list a", { hasText: words }).first().click();

/** @type {(page: Page, selector: string) => Promise<number>} */
const overflow = (page, selector) => page.locator(selector).evaluate((box) => box.scrollWidth - box.clientWidth);

/**
 * Waits until the list's status matches `words`.
 * @type {(page: Page, words: string | RegExp) => Promise<void>}
 */
const counts = (page, words) => page.locator("#count").getByText(words, { exact: true }).waitFor({ timeout: 10_000 });

const PHONE = { viewport: { width: 320, height: 640 } };

module.exports = { PHONE, counts, focused, listed, openTrial, overflow, sheet, variable, visit };
