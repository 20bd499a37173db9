import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";
import { layers } from "./scripts/lint-layers.js";

const VENDOR_SDK = {
  regex: "^@(anthropic-ai|ai-sdk)/",
  message: "Only its provider imports a vendor's SDK. Use the types in services/model/provider.ts.",
};
const TASK_HANDLE = {
  regex: "/task-handle\\.ts$",
  message: "A runtime sees its task through RuntimeContext.",
};
const ONE_WAY_OUT = "It ignores the client's proxy and CAs. Send with services/network/http.ts.";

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
    plugins: { pitwall: { rules: { layers } } },
    rules: {
      "pitwall/layers": "error",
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
    files: ["src/**/*.{ts,tsx}"],
    ignores: ["src/protocol/kinds.ts", "src/protocol/reducer/**", "src/engine/tasks/kinds/**"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector:
            "BinaryExpression[left.property.name='mode'][right.value=/^(question|pairing|hands-off)$/]",
          message: "Ask the task's kind, and not its mode.",
        },
        {
          selector:
            "BinaryExpression[left.property.name='parent'][left.object.name=/^(task|root)$/][right.raw='null']",
          message: "Ask the task's kind, or use isRoot.",
        },
      ],
    },
  },
  {
    files: ["src/**/*.{ts,tsx}"],
    ignores: ["src/engine/services/model/{anthropic,ai-sdk}/**", "src/standin/**"],
    rules: { "no-restricted-imports": ["error", { patterns: [VENDOR_SDK] }] },
  },
  {
    files: ["src/engine/runtimes/*/**"],
    rules: { "no-restricted-imports": ["error", { patterns: [VENDOR_SDK, TASK_HANDLE] }] },
  },
  {
    files: ["src/engine/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["fetch", "WebSocket", "EventSource"].map((name) => ({ name, message: ONE_WAY_OUT })),
      ],
      "no-restricted-properties": [
        "error",
        { object: "globalThis", property: "fetch", message: ONE_WAY_OUT },
        ...["http", "https"].flatMap((object) =>
          ["get", "request"].map((property) => ({ object, property, message: ONE_WAY_OUT })),
        ),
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
);
