import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

/** What each part of `src` may import. Only `cli` sees everything. */
const mayImport = {
  protocol: [],
  sandbox: [],
  standin: [],
  ui: ["protocol"],
  engine: ["protocol", "sandbox"],
};

const importRules = Object.entries(mayImport).map(([part, allowed]) => {
  const banned = [...Object.keys(mayImport), "cli"].filter((other) => ![part, ...allowed].includes(other));
  const path = `/^[.].*\\u002F(${banned.join("|")})\\u002F/`;
  const selector = `:matches(ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration)[source.value=${path}]`;
  const message = `Imports point one way (ui -> protocol <- engine -> sandbox): ${part} may not import this.`;
  return { files: [`src/${part}/**`], rules: { "no-restricted-syntax": ["error", { selector, message }] } };
});

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    // Terminal code matches control characters on purpose.
    rules: { "no-control-regex": "off", eqeqeq: "error" },
  },
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  {
    // The Kubernetes client declares its plain JSON objects as classes.
    files: ["src/sandbox/backends/kubernetes/**"],
    rules: {
      "@typescript-eslint/no-misused-spread": "off",
      "@typescript-eslint/no-unsafe-class-instance-assignment": "off",
    },
  },
  importRules,
);
