import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, symlinkSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { build } from "esbuild";
import { onTestFinished } from "vitest";
import { assetPath } from "../../src/assets.ts";
import type { Host } from "../../src/sandbox/backend.ts";
import type { SandboxSpec } from "../../src/sandbox/backend.ts";
import { temporaryFolder } from "./harness.ts";
import { specFor } from "./spec.ts";

/** What dockerode's modules expect to find. */
const COMMON_JS = `const require = process.getBuiltinModule("module").createRequire(import.meta.url), __dirname = ".";`;

interface Job {
  name: string;
  host: Host;
  first: string;
  second: string;
  spec?: Partial<SandboxSpec>;
}

/** Runs lone-engine.ts from a copy that any user can read. */
export async function spawnEngine(job: Job, user: { uid?: number; gid?: number } = {}) {
  const root = temporaryFolder();
  chmodSync(root, 0o755);
  for (const part of ["package.json", "sandbox-images", "node_modules/node-pty"]) {
    cpSync(assetPath(part), path.join(root, part), {
      recursive: true,
      filter: (file) => !/win32-|third_party/.test(file),
    });
  }
  symlinkSync(assetPath("node_modules/@kubernetes"), path.join(root, "node_modules/@kubernetes"));
  const outfile = path.join(root, "dist", "engine.js");
  await build({
    entryPoints: [assetPath("test/sandbox/lone-engine.ts")],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    external: ["node-pty", "cpu-features", "*.node", "@kubernetes/client-node"],
    banner: { js: COMMON_JS },
  });

  const child = spawn(process.execPath, [outfile, JSON.stringify({ ...job, spec: specFor(job.spec) })], {
    ...user,
    cwd: root,
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit");
  for await (const line of createInterface(child.stdout)) return { child, exited, ...JSON.parse(line) };
  throw new Error("The engine ended before its first command did.");
}
