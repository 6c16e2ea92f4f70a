// The grid of an audit.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { PHONE, overflow, visit } = require("./pages.js");

test("a cell opens a trial with its fault, and needs no script", () =>
  visit("audited.html", { javaScriptEnabled: false }, async (page) => {
    const refund = page.locator(".audit tr").filter({ has: page.getByRole("rowheader", { name: "refund" }) });
    await refund.getByRole("button", { name: "amount: survived" }).click();
    const opened = page.locator(".audit [popover]:visible");
    assert.match(await opened.innerText(), /`refund\.amount` wrong[^]*would still pass[^]*tool refund/);
    await page.keyboard.press("Escape");
    assert.equal(await opened.count(), 0);
  }));

test("the grid does not widen a phone's page", () =>
  visit("audited.html", PHONE, async (page) => {
    assert.ok(await page.locator(".audit").isVisible());
    assert.equal(await overflow(page, "html"), 0);
  }));
