import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { HOME_PATH, type Host, SCRATCH_PATH } from "../backend.ts";
import type { Group } from "../quotas/grouping.ts";
import { WORKSPACE_PATH } from "../sandbox.ts";
import type { FolderMount, RunFolders } from "./folders.ts";
import { findToolchains, isWithin, privateFolders, SYSTEM_FOLDERS } from "./toolchains.ts";

export const ISOLATION = [
  ...["--unshare-all", "--hostname", "sandbox", "--cap-drop", "ALL"],
  ...["--new-session", "--as-pid-1", "--die-with-parent"],
];

/** What programs need from /etc. The rest of it can hold credentials, /etc/ssl/private and npmrc for two. */
const PUBLIC_ETC =
  /^(alternatives|ld\.so\..*|localtime|timezone|os-release|debian_version|protocols|services|mime\.types|terminfo|inputrc|fonts|locale\.alias|ca-certificates|crypto-policies|java.*|python3.*|perl)$/;
const PUBLIC_CERTIFICATES = ["ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"];

/** Where people keep checkouts inside the system folders. */
const SOURCE_FOLDERS = ["/usr/src", "/usr/local/src"];

const readOnly = (file: string): string[] => ["--ro-bind-try", file, file];
const entryAt = (file: string): ReturnType<typeof lstatSync> => lstatSync(file, { throwIfNoEntry: false });

export function systemMounts(): string[] {
  const etc = [...readdirSync("/etc").filter((name) => PUBLIC_ETC.test(name)), ...PUBLIC_CERTIFICATES];
  return [
    ...SYSTEM_FOLDERS.flatMap((folder) =>
      entryAt(folder)?.isSymbolicLink() ? ["--symlink", readlinkSync(folder), folder] : readOnly(folder),
    ),
    ...etc.flatMap((name) => readOnly(`/etc/${name}`)),
    ...["--proc", "/proc", "--dev", "/dev"],
  ];
}

/** The host's folders that belong to one sandbox. */
interface Places {
  workspace: string;
  caches: FolderMount[];
  cgroups: Group["folders"];
  folders: RunFolders;
}

/** The file system that one sandbox sees, as bwrap's options, and the variables that go with it. */
export async function sandboxView(
  host: Host,
  { workspace, caches, cgroups, folders }: Places,
): Promise<{ mounts: string[]; env: Record<string, string> }> {
  const toolchains = findToolchains(host);
  const covered = [...SOURCE_FOLDERS, ...privateFolders(host)].filter(
    (folder) => SYSTEM_FOLDERS.some((system) => isWithin(folder, system)) && entryAt(folder)?.isDirectory(),
  );
  const mounts = [
    ...systemMounts(),
    ...covered.flatMap((folder) => ["--tmpfs", folder]),
    ...(await identityMounts(folders.root)),
    ...["--bind", folders.home, HOME_PATH, "--bind", folders.scratch, SCRATCH_PATH],
    ...["--bind", folders.tmp, "/tmp", "--bind", folders.tmp, "/var/tmp"],
    ...toolchains.visible.flatMap(readOnly),
    ...["--bind", workspace, WORKSPACE_PATH, "--chdir", WORKSPACE_PATH],
    ...caches.flatMap((cache) => [cache.readOnly ? "--ro-bind" : "--bind", cache.outside, cache.inside]),
    ...cgroups.flatMap(({ outside, inside }) => ["--ro-bind", outside, inside]),
    ...["--bind", folders.tmp, "/dev/shm"],
    // These are RAM, and would otherwise be writable without limit.
    ...[...covered, "/dev", "/"].flatMap((folder) => ["--remount-ro", folder]),
  ];
  return { mounts, env: toolchains.env };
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
