// The tools are installed under target/, so they are found through NODE_PATH, which only `require` reads.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: require("globals").node } },
];
