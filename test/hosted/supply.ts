import path from "node:path";
import { text } from "node:stream/consumers";
import { KeptPrograms } from "../../src/engine/services/programs/kept.ts";
import { ProgramSupply } from "../../src/engine/services/programs/supply.ts";
import { startInSandbox } from "../../src/sandbox/piped-process.ts";
import type { SandboxSpec } from "../../src/sandbox/backend.ts";
import { engineOn, temporaryFolder, type Variant } from "../sandbox/harness.ts";

/** A sandbox, and the supply of programs to it for a person with an empty home. */
export async function supplyOn(variant: Variant, spec: Partial<SandboxSpec> = {}) {
  const engine = await engineOn(variant);
  const box = await engine.open(spec);
  const home = temporaryFolder();
  const kept = new KeptPrograms(engine.host);
  const progress: string[] = [];
  const supply = (env = {}, more = {}) =>
    new ProgramSupply({
      sandbox: box,
      sandboxKind: home,
      kept,
      env: { PATH: process.env.PATH, HOME: home, ...env },
      repository: path.join(home, "repo"),
      signal: new AbortController().signal,
      onProgress: (line) => progress.push(line),
      ...more,
    });
  /** All that the command prints. */
  const printed = async (command: string[]) => {
    const program = await startInSandbox(box, command, {});
    return `${await text(program.stream)}${await program.errorOutput()}`.trim();
  };
  return { engine, box, home, kept, progress, supply, printed };
}
