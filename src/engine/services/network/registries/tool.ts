import { execFile } from "node:child_process";
import path from "node:path";

const TIMEOUT_MS = 10_000;

/** Fetches a registry's page, following redirects. `url` is where it was found. */
export type FetchPage = (url: string) => Promise<{ url: string; body: string }>;

/** What the person has told one package manager. Values may still hold credentials, and empty ones are dropped. */
export interface ToolSettings {
  name: string;
  env: Record<string, string | undefined>;
  files?: Record<string, string>;
  /** The URLs that the person has set. */
  registries: string[];
  caFile?: string;
  tokens?: string[];
  /** Asks the tool for the URLs that it uses by itself. Absent when the person has replaced them. */
  defaults?: () => Promise<string[]>;
  /** Asks a registry for the URLs that its files come from. */
  downloads?: (registry: string, fetchPage: FetchPage) => Promise<string[]>;
}

/**
 * Runs a tool from the person's PATH, where no project's files can steer it, and gives what it printed however it
 * ended. A missing tool prints nothing.
 */
export function askTool(
  env: Record<string, string>,
  program: string,
  ...args: string[]
): Promise<{ stdout: string; stderr: string }> {
  const PATH = programFolders(env).join(":");
  if (!PATH) return Promise.resolve({ stdout: "", stderr: "" });
  const noInstalls = { COREPACK_ENABLE_NETWORK: "0", RUSTUP_AUTO_INSTALL: "0", GOTOOLCHAIN: "local" };
  return new Promise((resolve) => {
    execFile(
      program,
      args,
      { cwd: "/", env: { ...env, ...noInstalls, PATH }, timeout: TIMEOUT_MS, killSignal: "SIGKILL" },
      (_error, stdout, stderr) => resolve({ stdout, stderr }),
    ).stdin?.end();
  });
}

export function programFolders(env: Record<string, string>): string[] {
  return (env.PATH ?? "")
    .split(":")
    .filter((folder) => path.isAbsolute(folder) && !folder.includes("/node_modules/"));
}

export function urlsIn(...texts: (string | undefined)[]): string[] {
  return texts.flatMap((text) => text?.match(/https?:\/\/[^\s,|]+/g) ?? []);
}
