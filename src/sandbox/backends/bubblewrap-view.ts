// The file system that a bubblewrap sandbox sees, as bwrap's options.
import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import path from "node:path";
import { HOME_PATH, type Host, type SandboxSpec, SCRATCH_PATH } from "../backend.ts";
import { WORKSPACE_PATH } from "../sandbox.ts";
import type { Cgroup } from "./cgroups.ts";
import { attempt, entriesOf, findRedactions, neededSettings, type Redactions } from "./etc.ts";
import type { FolderMount, RunFolders } from "./folders.ts";
import { jdkMounts } from "./jdk.ts";
import {
  HIDDEN_FOLDERS,
  isWithin,
  type Need,
  privateFolders,
  resolved,
  SYSTEM_FOLDERS,
} from "./program-needs.ts";
import { findToolchains, writeLaunchers } from "./toolchains.ts";
import { systemJdks } from "./versions.ts";

const LAUNCHERS_PATH = "/run/launchers";

/** Where an installation keeps settings that can hold a registry's login, and .NET the person's private keys. */
const OWN_SETTINGS = [
  "corefx",
  "conf",
  "libexec/conf",
  "etc/npmrc",
  "pip.conf",
  ".condarc",
  "lib/node_modules/npm/npmrc",
];

/** A folder with more files than this is too slow to rebuild from single mounts. */
const MAX_REBUILT_FILES = 300;

/** The host's folders that belong to one sandbox. */
interface SandboxFolders {
  workspace: string;
  shared: FolderMount[];
  cgroups: Cgroup["folders"];
  folders: RunFolders;
}

const readOnly = (file: string): string[] => ["--ro-bind-try", file, file];
const entryAt = (file: string): ReturnType<typeof lstatSync> => attempt(() => lstatSync(file));

/** Enough to start a program. */
export function systemMounts(): string[] {
  return [
    ...SYSTEM_FOLDERS.flatMap((folder) =>
      entryAt(folder)?.isSymbolicLink() ? ["--symlink", readlinkSync(folder), folder] : readOnly(folder),
    ),
    ...["--proc", "/proc", "--dev", "/dev"],
    ...readOnly("/etc/ld.so.cache"),
  ];
}

/** One sandbox's mounts, and the variables that go with them. */
export async function sandboxView(
  host: Host,
  spec: SandboxSpec,
  { workspace, shared, cgroups, folders }: SandboxFolders,
): Promise<{ mounts: string[]; env: Record<string, string> }> {
  const toolchains = await findToolchains(host, spec.versions, true);
  const pathsOf = (kind: "file" | "installation"): string[] => [
    ...new Set(toolchains.needs.flatMap((need) => (need.kind === kind ? [need.path] : []))),
  ];
  const hidden = [...HIDDEN_FOLDERS, ...privateFolders(host)].filter(
    (folder) => SYSTEM_FOLDERS.some((system) => isWithin(folder, system)) && entryAt(folder)?.isDirectory(),
  );
  const settings = ["/etc", "/usr/local/etc"].flatMap(neededSettings);

  const shown = new Set<string>();
  const isVisible = (file: string): boolean =>
    shown.has(file) ||
    SYSTEM_FOLDERS.includes(file) ||
    (file !== "/" && !hidden.includes(file) && isVisible(path.dirname(file)));
  // A folder sorts before what is in it, which then needs no mount of its own.
  for (const file of [...settings, ...pathsOf("file")].sort()) if (!isVisible(file)) shown.add(file);
  const links = new Map(
    toolchains.needs.flatMap((it) =>
      it.kind === "link" && !isVisible(it.path) ? [[it.path, it.target]] : [],
    ),
  );

  const installations = [...pathsOf("installation"), ...systemJdks()];
  const ownSettings = installations
    .flatMap((prefix) => OWN_SETTINGS.map((name) => path.join(prefix, name)))
    .filter(existsSync)
    .concat([...shown].filter((file) => file.includes("/etc/")))
    .map(resolved)
    .filter((file) => isVisible(file) && !settings.some((folder) => isWithin(file, folder)));
  const redactions = new Map([
    // Under a strict umask, nothing of the person's own is readable by others.
    ...findRedactions([...new Set(ownSettings)], { byMode: false }),
    ...findRedactions([...settings, "/usr/etc"], { byMode: true }),
  ]);
  // Without the engine's proxy there is nothing to tell a JDK.
  const jdks = spec.env.PITWALL_JAVA_OPTIONS
    ? installations.filter((it) => existsSync(`${it}/bin/java`))
    : [];

  const launchers = path.join(folders.root, "launchers");
  const PATH = writeLaunchers(toolchains, launchers, LAUNCHERS_PATH);
  await furnishHome(toolchains.needs, folders.home);
  const mounts = [
    ...systemMounts(),
    ...hidden.flatMap((folder) => ["--tmpfs", folder]),
    ...(await identityMounts(folders.root)),
    ...["--bind", folders.home, HOME_PATH, "--bind", folders.scratch, SCRATCH_PATH],
    ...["--bind", folders.tmp, "/tmp", "--bind", folders.tmp, "/var/tmp"],
    ...["--ro-bind", launchers, LAUNCHERS_PATH],
    ...[...shown].flatMap(readOnly),
    ...[...links].flatMap(([link, target]) => ["--symlink", target, link]),
    ...absenceMounts(toolchains.absent, isVisible),
    ...(await redactionMounts(redactions, folders.root)),
    ...(await jdkMounts(jdks, folders.scratch, isVisible)),
    ...["--bind", workspace, WORKSPACE_PATH, "--chdir", WORKSPACE_PATH],
    ...shared.flatMap((mount) => [mount.readOnly ? "--ro-bind" : "--bind", mount.outside, mount.inside]),
    ...cgroups.flatMap(({ outside, inside }) => ["--ro-bind", outside, inside]),
    ...["--bind", folders.tmp, "/dev/shm"],
    // These are RAM, and would otherwise be writable without limit.
    ...[...hidden, "/dev", "/"].flatMap((folder) => ["--remount-ro", folder]),
  ];
  return { mounts, env: { ...toolchains.env, PATH, PITWALL_JDK_LINKED: "1" } };
}

/** What programs look for under $HOME, which is another folder inside. It stays writable around these. */
async function furnishHome(needs: Need[], home: string): Promise<void> {
  const inHome = needs.flatMap((it) => (it.kind === "homeLink" || it.kind === "userSite" ? [it] : []));
  for (const { kind, path: name, target } of new Map(inHome.map((it) => [it.path, it])).values()) {
    const file = path.join(home, name, kind === "userSite" ? "host.pth" : "");
    await mkdir(path.dirname(file), { recursive: true });
    await (kind === "userSite" ? writeFile(file, `${target}\n`) : symlink(target, file));
  }
}

/**
 * Takes programs out of the folders that hold them. A mount cannot remove a name, so the folder is rebuilt without
 * it. In a very large one it only stops being a program.
 */
function absenceMounts(programs: string[], isVisible: (file: string) => boolean): string[] {
  // A link to what is hidden is as good as gone.
  const present = programs.filter((file) => existsSync(file) && isVisible(resolved(file)));
  return [...new Set(present.map((file) => path.dirname(file)))].flatMap((folder) => {
    const kept = entriesOf(folder).filter(({ name }) => !present.includes(`${folder}/${name}`));
    if (kept.filter((entry) => !entry.isSymbolicLink()).length > MAX_REBUILT_FILES) {
      const here = present.filter((file) => path.dirname(file) === folder);
      return here.flatMap((file) => ["--ro-bind", "/dev/null", resolved(file)]);
    }
    const entries = kept.flatMap((entry) => {
      const file = `${folder}/${entry.name}`;
      return entry.isSymbolicLink() ? ["--symlink", readlinkSync(file), file] : readOnly(file);
    });
    return ["--tmpfs", folder, ...entries, "--remount-ro", folder];
  });
}

async function redactionMounts(redactions: Redactions, folder: string): Promise<string[]> {
  const mounts = [...redactions].map(async ([file, content], index) => {
    if (content === null) return ["--tmpfs", file, "--remount-ro", file];
    const copy = path.join(folder, `redacted-${index}`);
    await writeFile(copy, content, "latin1");
    return ["--ro-bind", copy, file];
  });
  return (await Promise.all(mounts)).flat();
}

/** Without these, `whoami` and `localhost` fail. */
async function identityMounts(folder: string): Promise<string[]> {
  const [uid, gid] = [process.getuid?.() ?? 0, process.getgid?.() ?? 0];
  const files = Object.entries({
    passwd: `agent:x:${uid}:${gid}::${HOME_PATH}:/bin/bash\n`,
    group: `agent:x:${gid}:\n`,
    hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n",
  });
  await Promise.all(files.map(([name, content]) => writeFile(path.join(folder, name), content)));
  return files.flatMap(([name]) => ["--ro-bind", path.join(folder, name), `/etc/${name}`]);
}
