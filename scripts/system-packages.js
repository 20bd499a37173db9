import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline/promises";

export const PYTEST = "/usr/bin/pytest";

/** `names` holds the packages that are not named after their program. */
const INSTALLERS = [
  {
    program: "apt-get",
    refresh: ["update"],
    install: ["install", "-y", "--no-install-recommends"],
    names: { [PYTEST]: "python3-pytest" },
  },
  { program: "dnf", install: ["install", "-y"], names: { "g++": "gcc-c++", [PYTEST]: "python3-pytest" } },
  { program: "zypper", install: ["install", "-y"], names: { "g++": "gcc-c++", [PYTEST]: "python3-pytest" } },
  {
    program: "pacman",
    install: ["-S", "--needed", "--noconfirm"],
    names: { "g++": "gcc", python3: "python", gh: "github-cli", [PYTEST]: "python-pytest" },
  },
  { program: "apk", install: ["add"], names: { gh: "github-cli", [PYTEST]: "py3-pytest" } },
];

export function stop(message) {
  console.error(message);
  process.exit(1);
}

export function succeeds(program, ...args) {
  return spawnSync(program, args, { stdio: "ignore", timeout: 20_000 }).status === 0;
}

const isOnPath = (program) => succeeds("/bin/sh", "-c", 'command -v "$1"', "-", program);

/** Names what is missing and installs it: directly as root, and otherwise after asking. */
export async function ensurePrograms(programs) {
  const missing = programs.filter((program) => !isOnPath(program));
  if (missing.length === 0) return;
  const installer = INSTALLERS.find(({ program }) => isOnPath(program));
  const packages = missing.map(
    (program) => ({ bwrap: "bubblewrap", pgrep: "procps", ...installer?.names })[program] ?? program,
  );
  console.error(`Missing system packages: ${packages.join(", ")}.`);
  if (!installer) stop("Install them with your system's package manager, then try again.");

  const asRoot = process.getuid() === 0;
  const prefix = [...(asRoot ? [] : ["sudo"]), installer.program];
  const install = [...prefix, ...installer.install, ...packages];
  const byHand = `Install them with \`${install.join(" ")}\`, then try again.`;
  if (!asRoot && !(await agrees(`Run \`${install.join(" ")}\`?`))) stop(byHand);

  const run = ([program, ...args]) =>
    spawnSync(program, args, {
      stdio: ["inherit", 2, 2],
      env: { DEBIAN_FRONTEND: "noninteractive", ...process.env },
    }).status;
  // One stale source fails the refresh, and need not stop the install.
  if (installer.refresh) run([...prefix, ...installer.refresh]);
  if (run(install) !== 0) stop(`That failed. ${byHand}`);
}

async function agrees(question) {
  if (!process.stdin.isTTY) return false;
  const reader = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await reader.question(`${question} [y/N] `).catch(() => "");
  reader.close();
  return /^y(es)?$/i.test(answer.trim());
}
