// Each maker's program: what it is called on a person's PATH, and the npm package that pitwall fetches in its place.
import { PROGRAM_TITLES, type ShippedAgent } from "../../../protocol/hosted.ts";

/** What a sandbox can run, in npm's words. */
export interface Platform {
  os: string;
  cpu: string;
  musl: boolean;
  /** An x64 processor without AVX2. */
  baseline: boolean;
}

export interface Package {
  title: string;
  name: string;
  version: string;
  /** The program's path in it. */
  file: string;
  /** Roughly, unpacked. */
  megabytes: number;
}

export interface ProgramSource {
  title: string;
  command: string;
  /** The oldest install of the person's that is used. */
  oldest: string;
  /** The npm package that a person installs, and the one of its dependencies that has the program. */
  launcher?: { name: string; dependency(platform: Platform): string };
  pinned: string;
  packageFor(platform: Platform): Package;
}

const suffix = (word: string, wanted: boolean): string => (wanted ? `-${word}` : "");

const claudePackage = ({ os, cpu, musl }: Platform): string =>
  `@anthropic-ai/claude-code-${os}-${cpu}${suffix("musl", musl)}`;

const opencodePackage = ({ os, cpu, musl, baseline }: Platform): string =>
  `opencode-${os}-${cpu}${suffix("baseline", baseline)}${suffix("musl", musl)}`;

const codexTarget = ({ os, cpu }: Platform): string =>
  `${cpu === "x64" ? "x86_64" : "aarch64"}-${os === "darwin" ? "apple-darwin" : "unknown-linux-musl"}`;

export const SOURCES: Record<ShippedAgent, ProgramSource> = {
  "claude-code": {
    title: PROGRAM_TITLES["claude-code"],
    command: "claude",
    // The one that the adapter's SDK was released with.
    oldest: "2.1.341",
    launcher: { name: "@anthropic-ai/claude-code", dependency: claudePackage },
    pinned: "2.1.358",
    packageFor(platform) {
      const { title, pinned: version } = this;
      return { title, name: claudePackage(platform), version, file: "claude", megabytes: 311 };
    },
  },
  codex: {
    title: PROGRAM_TITLES.codex,
    command: "codex",
    oldest: "0.177.0",
    launcher: { name: "@openai/codex", dependency: ({ os, cpu }) => `@openai/codex-${os}-${cpu}` },
    pinned: "0.177.4",
    packageFor(platform) {
      const version = `${this.pinned}-${platform.os}-${platform.cpu}`;
      const file = `vendor/${codexTarget(platform)}/bin/codex`;
      return { title: this.title, name: "@openai/codex", version, file, megabytes: 401 };
    },
  },
  opencode: {
    title: PROGRAM_TITLES.opencode,
    command: "opencode",
    oldest: "1.19.0",
    launcher: { name: "opencode-ai", dependency: opencodePackage },
    pinned: "1.19.5",
    packageFor(platform) {
      const { title, pinned: version } = this;
      return { title, name: opencodePackage(platform), version, file: "bin/opencode", megabytes: 205 };
    },
  },
};

/** Its dependencies are all at exact versions. */
export const CLAUDE_ADAPTER: Package = {
  title: "Claude Code's adapter",
  name: "@agentclientprotocol/claude-agent-acp",
  version: "0.117.1",
  file: "dist/index.js",
  megabytes: 25,
};

/** For a sandbox without Node. Node's makers publish no npm package, and Bun's do, for musl too. */
export const JAVASCRIPT_RUNTIME: ProgramSource = {
  title: "Node",
  command: "node",
  oldest: "22.0.0",
  pinned: "1.5.0",
  packageFor({ os, cpu, musl }) {
    const target = `${os}-${cpu === "x64" ? cpu : "aarch64"}${suffix("musl", musl)}`;
    return {
      title: "Bun",
      name: `@oven/bun-${target}`,
      version: this.pinned,
      file: "bin/bun",
      megabytes: 152,
    };
  },
};

/** The version in what a program prints for `--version`. */
export function versionIn(text: string): string | null {
  return /\d+\.\d+\.\d+/.exec(text)?.[0] ?? null;
}

export function isTooOld(version: string, { oldest }: ProgramSource): boolean {
  return version.localeCompare(oldest, "en", { numeric: true }) < 0;
}
