import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv*/", "build/", ".tools/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
];
