#!/usr/bin/env node
// A project's .nvmrc can put any Node first on PATH, so this file is built for Node 12.
import { loadProgram } from "./code-cache.ts";

const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);

if (process.platform === "win32") {
  refuse("it does not run on Windows itself. Install and run it inside WSL 2 (`wsl --install`).");
} else if (major < 20 || (major === 20 && minor < 19)) {
  refuse(
    `it needs Node 20.19 or later, and ${process.execPath} is ${process.versions.node}. Put a newer Node first on PATH, or run pitwall with one: /path/to/node ${String(process.argv[1])}`,
  );
} else {
  const words = process.argv.slice(2);
  const command = words.find((word) => /^[a-z]+$/.test(word)) ?? "cockpit";
  const { exports, saveCache } = loadProgram(import.meta.dirname, "main.fn.js", command);
  // A command that fails, or only describes itself, has run too little of its code.
  const isTypical = !words.some((word) => /^(-h|-V|--help(-all)?|--version|--host.*)$/.test(word));
  // 129 is a cockpit whose window was closed, which is how some people always leave it.
  process.once("exit", (code) => [0, 129].includes(code) && isTypical && saveCache());

  // A command that waits for nothing must not end as a success.
  const unfinished = (): void => void (process.exitCode = 1);
  process.once("beforeExit", unfinished);
  void (exports as typeof import("./main.ts")).main(words).then(() => process.off("beforeExit", unfinished));
}

function refuse(reason: string): void {
  console.error(`pitwall cannot start: ${reason}`);
  process.exitCode = 2;
}
