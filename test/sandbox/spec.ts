import type { SandboxSpec } from "../../src/sandbox/backend.ts";
import { onCluster } from "./available.ts";

export const specFor = (overrides: Partial<SandboxSpec> = {}): SandboxSpec => ({
  workspace: "main",
  image: onCluster
    ? { kind: "named", name: process.env.PITWALL_IMAGE }
    : { kind: "bundled", name: "base", args: {} },
  cpus: 1,
  memoryBytes: 2 ** 29,
  processes: 512,
  diskBytes: 2 ** 30,
  cache: null,
  services: [],
  env: {},
  ...overrides,
});
