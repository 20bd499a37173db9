import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { MountSettings } from "dockerode";
import {
  CACHE_PATH,
  type Caches,
  type Host,
  PROGRAMS_PATH,
  type SandboxSpec,
  SHARED_CACHE_PATH,
  SIGN_IN_PATH,
} from "../../backend.ts";
import { SandboxError, WORKSPACE_PATH } from "../../sandbox.ts";
import {
  listWorkspaceFolders,
  makeCacheMounts,
  makeProgramsMount,
  makeWorkspaceFolder,
  removeWorkspaceFolder,
} from "../folders.ts";
import { makeSignInMounts, removeSignInFolder } from "../sign-ins.ts";
import { withTimeout, type DockerEngine, unlessMissing } from "./client.ts";

const ENGINE_LABEL = "pitwall.engine";
const WORKSPACE_LABEL = "pitwall.workspace";
export const CACHE_LABEL = "pitwall.cache";
export const PROGRAMS_LABEL = "pitwall.programs";

export type Labels = Record<string, string>;

interface DiskUsage {
  Volumes: { Name: string; UsageData?: { Size: number } }[] | null;
}

/** What marks a container or a volume as this engine's, and as one workspace's. */
export function labelsOf(host: Host, workspace?: string): Labels {
  return { [ENGINE_LABEL]: engineId(host), ...(workspace && { [WORKSPACE_LABEL]: workspace }) };
}

/** The form in which Docker takes variables and label filters. */
export function assignments(values: Record<string, string>): string[] {
  return Object.entries(values).map((pair) => pair.join("="));
}

/** Workspaces and caches: host folders where Docker can mount those well, and volumes elsewhere. */
export class DockerStorage {
  constructor(
    private readonly engine: DockerEngine,
    private readonly host: Host,
  ) {}

  get usesFolders(): boolean {
    const { dockerWorkspaces } = this.host;
    return dockerWorkspaces === "folder" || (dockerWorkspaces === "auto" && this.engine.sharesFolders);
  }

  async mountsFor(spec: SandboxSpec): Promise<MountSettings[]> {
    const { workspace, cache, fillsCacheFrom, signIn } = spec;
    const { host } = this;
    if (host.dockerWorkspaces === "folder" && this.engine.isRemote) {
      throw new SandboxError(
        `Docker at ${this.engine.address} cannot mount a folder of this machine. Set sandbox.workspaces to "auto".`,
      );
    }
    if (this.usesFolders) {
      const bind = (Source: string, Target: string): MountSettings => ({ Type: "bind", Source, Target });
      const mounts = [bind(await makeWorkspaceFolder(host, workspace), WORKSPACE_PATH)];
      const shared = [...(await makeCacheMounts(host, spec)), ...(await makeSignInMounts(host, spec))];
      for (const { outside, inside, readOnly } of shared)
        mounts.push({ ...bind(outside, inside), ReadOnly: readOnly });
      return mounts;
    }
    const mounts = [await this.volume(this.volumeName(workspace), WORKSPACE_PATH, labelsOf(host, workspace))];
    if (signIn) mounts.push(await this.volume(this.signInName(signIn), SIGN_IN_PATH, labelsOf(host)));
    if (!cache) return mounts;
    const labels = { ...labelsOf(host), [CACHE_LABEL]: cache };
    const owner = fillsCacheFrom ?? workspace;
    const [own, shared] = await Promise.all([
      this.volume(this.privateCacheName(owner), CACHE_PATH, labelsOf(host, owner)),
      this.volume(`pitwall-cache-${engineId(host)}-${cache}`, SHARED_CACHE_PATH, labels),
    ]);
    return [...mounts, own, { ...shared, ReadOnly: fillsCacheFrom === undefined }];
  }

  async programsMount(): Promise<MountSettings> {
    const { host } = this;
    if (this.usesFolders) {
      const { outside, inside } = await makeProgramsMount(host);
      return { Type: "bind", Source: outside, Target: inside, ReadOnly: true };
    }
    const labels = { ...labelsOf(host), [PROGRAMS_LABEL]: "all" };
    return {
      ...(await this.volume(`pitwall-programs-${engineId(host)}`, PROGRAMS_PATH, labels)),
      ReadOnly: true,
    };
  }

  async listWorkspaces(): Promise<string[]> {
    const filters = { label: assignments(labelsOf(this.host)) };
    const { Volumes } = await this.engine.docker.listVolumes({ filters });
    // Docker answers null for none, whatever the types say.
    const onVolumes = ((Volumes as typeof Volumes | null) ?? []).flatMap(
      ({ Labels }) => Labels[WORKSPACE_LABEL] ?? [],
    );
    return [...new Set([...onVolumes, ...(await listWorkspaceFolders(this.host))])];
  }

  async removeWorkspace(workspace: string): Promise<void> {
    for (const volume of [this.privateCacheName(workspace), this.volumeName(workspace)])
      await this.engine.docker.getVolume(volume).remove().catch(unlessMissing);
    await removeWorkspaceFolder(this.host, workspace);
  }

  async removeSignIn(name: string): Promise<void> {
    await this.engine.docker.getVolume(this.signInName(name)).remove().catch(unlessMissing);
    await removeSignInFolder(this.host, name);
  }

  private signInName(name: string): string {
    return `pitwall-sign-in-${engineId(this.host)}-${name}`;
  }

  private volumeName(workspace: string): string {
    return `pitwall-${engineId(this.host)}-${workspace}`;
  }

  private privateCacheName(workspace: string): string {
    return `pitwall-private-cache-${engineId(this.host)}-${workspace}`;
  }

  private async volume(Name: string, Target: string, Labels: Labels): Promise<MountSettings> {
    await this.engine.docker.createVolume({ Name, Labels });
    // Without NoCopy, a new volume would start with whatever the image has at that path.
    const VolumeOptions = { NoCopy: true } as MountSettings["VolumeOptions"];
    return { Type: "volume", Source: Name, Target, VolumeOptions };
  }
}

/** The caches that are Docker volumes, by the label that names them. */
export function volumeCaches(docker: DockerEngine["docker"], host: Host, named: string): Caches {
  /** From each cache's name to its volume's. */
  async function volumes(): Promise<Map<string, string>> {
    const filters = { label: [...assignments(labelsOf(host)), named] };
    const { Volumes } = await withTimeout(docker.listVolumes({ filters }));
    return new Map(
      (Volumes as typeof Volumes | null)?.map(({ Name, Labels }) => [Labels[named] ?? "", Name]),
    );
  }
  return {
    list: async () => [...(await volumes()).keys()],
    async measure(cache) {
      const volume = (await volumes()).get(cache);
      const usage = (await docker.df().catch(() => null)) as DiskUsage | null;
      const bytes = usage?.Volumes?.find(({ Name }) => Name === volume)?.UsageData?.Size ?? -1;
      return bytes < 0 ? null : bytes;
    },
    async remove(cache) {
      const volume = (await volumes()).get(cache);
      if (volume) await withTimeout(docker.getVolume(volume).remove().catch(unlessMissing));
    },
  };
}

/**
 * Tells this engine's containers from all others on a Docker host, which two machines with the same state
 * path may share. The path counts too, so that a copy of the folder is another engine.
 */
export function engineId(host: Host): string {
  const file = path.resolve(host.folder, "identity");
  if (!existsSync(file)) {
    mkdirSync(host.folder, { recursive: true, mode: 0o700 });
    writeFileSync(file, randomUUID(), { flush: true });
  }
  return createHash("sha256").update(file).update(readFileSync(file)).digest("hex").slice(0, 12);
}
