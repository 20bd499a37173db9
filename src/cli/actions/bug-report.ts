import { existsSync, realpathSync } from "node:fs";
import { open } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { locateFolders } from "../../engine/base/folders.ts";
import { toStorageFailure } from "../../engine/services/errors.ts";
import { MIGRATIONS, peek } from "../../engine/services/journal/database.ts";
import { Secrets } from "../../engine/services/secrets/secrets.ts";
import type { Environment } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/failure.ts";
import { FOLD_VERSION } from "../../protocol/state.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import type { Check } from "./doctor.ts";

const LOG_BYTES = 64 * 1024;
const LOG_LINES = 40;

/** `doctor`'s checks with what a maintainer would ask for next, in a form that can be posted. */
export async function bugReport(checks: Check[], env: Environment): Promise<Check[]> {
  const { state, log } = locateFolders(env);
  const errors = await lastLines(log).catch(() => "");
  const facts: Check[] = [
    { name: "system", status: "ok", detail: system() },
    {
      name: "terminal",
      status: "ok",
      detail: ["TERM", "TERM_PROGRAM", "LANG"].map((name) => `${name}=${env[name] ?? ""}`).join(" "),
    },
    {
      name: "formats",
      status: "ok",
      detail: `protocol ${PROTOCOL_VERSION}, journal ${MIGRATIONS.length}, fold ${FOLD_VERSION}`,
    },
    ...["journal", "warehouse"].map((name) => store(name, path.join(state, `${name}.db`))),
    { name: "engine log", status: errors ? "note" : "ok", detail: errors || "no errors" },
  ];
  const scrub = await scrubber(env);
  return [...checks, ...facts].map((check) => ({ ...check, detail: scrub(check.detail) }));
}

function system(): string {
  const memory = `${Math.round(os.totalmem() / 2 ** 30)} GiB`;
  const user = process.getuid?.() === 0 ? "root" : "not root";
  return `${os.type()} ${os.release()}, ${os.availableParallelism()} CPUs, ${memory}, ${user}`;
}

function store(name: string, file: string): Check {
  if (!existsSync(file)) return { name, status: "ok", detail: "none yet" };
  try {
    const [format, pages = 0, pageBytes = 0] = peek(file, (db) =>
      ["user_version", "page_count", "page_size"].map((pragma) =>
        Number(db.pragma(pragma, { simple: true })),
      ),
    );
    return {
      name,
      status: "ok",
      detail: `format ${format ?? 0}, ${Math.ceil((pages * pageBytes) / 1024)} KiB`,
    };
  } catch (error) {
    return { name, status: "problem", detail: messageOf(toStorageFailure(error, file)) };
  }
}

/** Whole lines only, since half a secret would not be recognised. */
async function lastLines(file: string): Promise<string> {
  const handle = await open(file);
  try {
    const position = Math.max(0, (await handle.stat()).size - LOG_BYTES);
    const { buffer, bytesRead } = await handle.read({ buffer: Buffer.alloc(LOG_BYTES), position });
    const lines = buffer.toString("utf8", 0, bytesRead).trimEnd().split("\n");
    return lines
      .slice(position > 0 ? 1 : 0)
      .slice(-LOG_LINES)
      .join("\n");
  } finally {
    await handle.close();
  }
}

/** The log may be older than today's variables, so keys and addresses are also known by their shape. */
async function scrubber(env: Environment): Promise<(text: string) => string> {
  const secrets = new Secrets();
  await secrets.learnFromEnvironment(env);
  const home = os.homedir();
  const homes = [home, existsSync(home) ? realpathSync(home) : home]
    .filter((folder) => folder.length > 1)
    .flatMap((folder) => [folder, encodeURI(folder)])
    .sort((a, b) => b.length - a.length);
  return (text) =>
    homes
      .reduce((rest, folder) => rest.replaceAll(folder, "~"), secrets.mask(text))
      .replace(/\bsk-[\w-]{8,}/g, "[secret]")
      .replace(/(?<=:\/\/)[^\s/]*@/g, "[login]@")
      // A webhook's path is its password.
      .replace(/(https?:\/\/(?!docs\.)[^\s/]+)\/[^\s"')]+/g, "$1/[path]");
}
