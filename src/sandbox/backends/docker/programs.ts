// The kept programs of hosted agents, for a Docker engine that cannot mount this machine's folders. Each is copied once
// into a volume, which every sandbox has read-only.
import type { Container, MountSettings } from "dockerode";
import { packTar } from "modern-tar";
import { type Host, PROGRAMS_PATH, type Quotas } from "../../backend.ts";
import { archiveOf } from "../archive.ts";
import { programsFolder } from "../folders.ts";
import { type DockerEngine, withTimeout } from "./client.ts";
import { ContainerGroup, fileIn } from "./containers.ts";
import { labelsOf } from "./storage.ts";

const copies = new Map<string, Promise<void>>();

interface Destination {
  engine: DockerEngine;
  host: Host;
  /** A running sandbox that has the volume, with its image and quotas. */
  container: Container;
  image: string;
  quotas: Quotas;
  volume: MountSettings;
}

/** Sandboxes that ask at the same time share one copy. */
export function copyToVolume(to: Destination, name: string, onBytes: (sent: number) => void): Promise<void> {
  const key = [to.engine.address, to.volume.Source, name].join(" ");
  const copy = copies.get(key) ?? copyUnlessThere(to, name, onBytes).finally(() => copies.delete(key));
  copies.set(key, copy);
  return copy;
}

async function copyUnlessThere(
  { engine, host, container, image, quotas, volume }: Destination,
  name: string,
  onBytes: (sent: number) => void,
): Promise<void> {
  const stamp = `${name}.whole`;
  if (await withTimeout(fileIn(container, `${PROGRAMS_PATH}/${stamp}`))) return;
  const group = new ContainerGroup(engine, labelsOf(host), quotas);
  try {
    // It is never started, so nothing of the project's image runs with the volume writable.
    const HostConfig = { Mounts: [{ ...volume, ReadOnly: false }] };
    const writer = await withTimeout(
      group.create("copy", { Image: image, Entrypoint: ["true"], HostConfig }),
    );
    await writer.putArchive(archiveOf(programsFolder(host), [name], onBytes), { path: PROGRAMS_PATH });
    const mark = await packTar([{ header: { name: stamp, size: 0 }, body: "" }]);
    await withTimeout(writer.putArchive(Buffer.from(mark), { path: PROGRAMS_PATH }));
  } finally {
    await group.stop();
  }
}
