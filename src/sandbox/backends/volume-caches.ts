import type { Caches, Host } from "../backend.ts";
import { answered, type DockerEngine, unlessMissing } from "./docker/client.ts";
import { assignments, CACHE_LABEL, labelsOf } from "./docker/storage.ts";

interface DiskUsage {
  Volumes: { Name: string; UsageData?: { Size: number } }[] | null;
}

/** The caches that are Docker volumes. */
export function volumeCaches(docker: DockerEngine["docker"], host: Host): Caches {
  /** From each cache's name to its volume's. */
  async function volumes(): Promise<Map<string, string>> {
    const filters = { label: [...assignments(labelsOf(host)), CACHE_LABEL] };
    const { Volumes } = await answered(docker.listVolumes({ filters }));
    return new Map(
      (Volumes as typeof Volumes | null)?.map(({ Name, Labels }) => [Labels[CACHE_LABEL] ?? "", Name]),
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
      if (volume) await answered(docker.getVolume(volume).remove().catch(unlessMissing));
    },
  };
}
