// Fetches a package with the person's own npm, which knows their registry, login and proxy, and checks each checksum.
import { existsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../../protocol/failure.ts";
import { diskUsage } from "../../../sandbox/backends/folders.ts";
import { ended, errorOutputOf, spawnClean } from "../../../sandbox/backends/local-process.ts";
import { withoutCredentials } from "../network/registries.ts";
import { findOnPath, foldersOnPath } from "./installed.ts";
import type { Fill } from "./kept.ts";
import type { Package } from "./packages.ts";

const PROGRESS_MS = 500;

/** Ends npm once its own input closes, as it does when the engine gives up or dies. */
const TIED_TO_ENGINE = `
  exec 3<&0
  "$@" </dev/null 3<&- & npm=$!
  { read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 &
  wait $npm`;

const OPTIONS = [
  "--ignore-scripts",
  // The sandbox's platform need not be this machine's.
  "--force",
  // Optional dependencies are further copies of the program, and peers only give types.
  ...["--omit=optional", "--legacy-peer-deps"],
  // Whatever the person has set.
  ...["--global=false", "--location=project", "--install-strategy=hoisted", "--dry-run=false"],
  ...[
    "--package-lock=false",
    "--bin-links=false",
    "--audit=false",
    "--fund=false",
    "--update-notifier=false",
  ],
  ...["--loglevel=error", "--json=false", "--color=false"],
];

/** What it is kept as. */
export const keptNameOf = ({ name, version }: Package): string => `${path.basename(name)}-${version}`;

/** The program's path in the folder that `fetching` fills. */
export const fileOf = ({ name, file }: Package): string => `node_modules/${name}/${file}`;

export function fetching(wanted: Package, env: Record<string, string>, repository: string): Fill {
  const { title, name, version, megabytes } = wanted;
  const failure = (cause: string): Failure =>
    new Failure(`Could not fetch ${title} (${name}@${version}): ${cause}`);

  return async (folder, scratch, { signal, onProgress }) => {
    const npm = findOnPath("npm", env, repository);
    if (!npm) throw failure("npm is not on your PATH. Install it.");
    await writeFile(
      path.join(scratch, "package.json"),
      JSON.stringify({ dependencies: { [name]: version } }),
    );
    const modules = path.join(scratch, "node_modules");
    const show = (bytes: number | null): void => {
      // In steps, since the command line prints each on a line of its own.
      const tenths = Math.min(9, Math.floor((10 * (bytes ?? 0)) / (megabytes * 2 ** 20)));
      onProgress(`Fetching ${title} ${version}, once (about ${megabytes} MB): ${tenths * 10}%`);
    };
    show(0);

    // With a cache of its own, so that the person's does not keep a second copy.
    const command = [npm, "install", `--cache=${scratch}/cache`, ...OPTIONS];
    signal.throwIfAborted();
    // npm looks for Node there.
    const own = { ...env, PATH: foldersOnPath(env, repository).join(":") };
    const child = spawnClean({ env: own }, ["bash", "--norc", "-c", TIED_TO_ENGINE, "bash", ...command], {
      stdio: ["pipe", "ignore", "pipe"],
      env: own,
      cwd: scratch,
    });
    signal.addEventListener("abort", () => child.stdin?.destroy());
    const outcome = Promise.all([errorOutputOf(child), ended(child)]);
    while (!(await Promise.race([outcome, sleep(PROGRESS_MS)]))) show(await diskUsage(modules));
    const [errors] = await outcome;
    signal.throwIfAborted();
    if (child.exitCode !== 0) throw failure(explain(errors));
    if (!existsSync(path.join(scratch, fileOf(wanted))))
      throw failure(`it has no ${wanted.file}. Check which registry \`npm config get registry\` names.`);
    // It names the registry, perhaps with a login.
    await rm(path.join(modules, ".package-lock.json"), { force: true });
    await rename(modules, path.join(folder, "node_modules"));
  };
}

function explain(errors: string): string {
  const lines = withoutCredentials(errors)
    .split("\n")
    .map((line) => line.replace(/^npm (error|ERR!) ?/, "").trim());
  const code = lines.find((line) => line.startsWith("code "))?.slice("code ".length) ?? "";
  const said = lines.find((line) => line && !/^(code|errno|syscall) /.test(line)) ?? code;
  const advice = (): string => {
    if (code === "EINTEGRITY")
      return "what came does not match its checksum, and was thrown away. Check your proxy or mirror";
    if (code === "ENOSPC") return "the disk is full. Make room, for example with `pitwall gc`";
    if (/^(E404|ETARGET)$/.test(code))
      return "your npm registry does not have it. Install the program yourself, or have it added there";
    if (/^(E40[13]|ENEEDAUTH)$/.test(code)) return `your npm registry refused (${said}). Try \`npm login\``;
    return `${said.replace(/\.$/, "")}. Check that \`npm ping\` works`;
  };
  return `${advice()}.`;
}
