#!/usr/bin/env node
// A project's .nvmrc can put any Node first on PATH, so this file keeps to the syntax of Node 12.
const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);

if (process.platform === "win32") {
  refuse("it does not run on Windows itself. Install and run it inside WSL 2 (`wsl --install`).");
} else if (major < 20 || (major === 20 && minor < 19)) {
  refuse(
    `it needs Node 20.19 or later, and ${process.execPath} is ${process.versions.node}. Put a newer Node first on PATH, or run pitwall with one: /path/to/node ${String(process.argv[1])}`,
  );
} else {
  // A command that waits for nothing must not end as a success. Top-level await would see to that.
  const unfinished = (): void => void (process.exitCode = 1);
  process.once("beforeExit", unfinished);
  void import("./main.ts").then(() => process.off("beforeExit", unfinished));
}

function refuse(reason: string): void {
  console.error(`pitwall cannot start: ${reason}`);
  process.exitCode = 2;
}
