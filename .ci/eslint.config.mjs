// The tools are installed under target/, so they are found through NODE_PATH, which only `require` reads.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { browser, node } = require("globals");

export default [
  require("@eslint/js").configs.recommended,
  { files: ["examples/**"], languageOptions: { globals: node } },
  // These tests run in Node, and hand functions to the page.
  { files: ["tests/browser/*.js"], languageOptions: { sourceType: "commonjs", globals: { ...node, ...browser } } },
  // A page joins these files into one script, so they share their top-level names. tsc reads them
  // together, and finds the names that none defines.
  {
    files: ["evalkit/templates/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
];
