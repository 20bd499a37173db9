import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import path from "node:path";
import { pipeline, Transform } from "node:stream";
import { onTestFinished } from "vitest";
import type { SandboxSpec } from "../../src/sandbox/backend.ts";
import { baseImage } from "./available.ts";
import { dockerClient, dockerEngine, type engineOn, isolating, temporaryFolder } from "./harness.ts";

export const dockerVariants = isolating.filter(({ name }) => name === "docker");

/** The name of an image on a registry of the test's own, which has none. */
export async function missingImage() {
  const registry = createHttpServer(({ url }, response) => {
    const errors = [{ code: "MANIFEST_UNKNOWN", message: "manifest unknown" }];
    response.writeHead(url === "/v2/" ? 200 : 404, { "Content-Type": "application/json" });
    response.end(JSON.stringify({ errors }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void registry.close());
  await once(registry, "listening");
  return `127.0.0.1:${(registry.address() as AddressInfo).port}/missing:1`;
}

/** An image made by a script, from the default one unless another is named. */
export async function imageAfter(script: string, changes: string[] = [], from?: string) {
  const docker = await dockerClient();
  const container = await docker.createContainer({
    Image: from ?? (await baseImage()),
    Cmd: ["bash", "-c", script],
    HostConfig: { NetworkMode: "none" },
  });
  await container.start();
  await container.wait();
  const repo = `pitwall-test-${randomUUID()}`;
  await container.commit({ repo, changes: ["LABEL pitwall.test=1", ...changes].join("\n") });
  await container.remove();
  onTestFinished(() => docker.getImage(repo).remove({ force: true }));
  return repo;
}

export async function containersOf(workspace: string, role?: string) {
  const label = [`pitwall.workspace=${workspace}`, ...(role ? [`pitwall.role=${role}`] : [])];
  return (await dockerClient()).listContainers({ all: true, filters: { label } });
}

/** Opens a sandbox, and finds its container. */
export async function withContainer(
  engine: Awaited<ReturnType<typeof engineOn>>,
  spec: Partial<SandboxSpec> = {},
) {
  const workspace = randomUUID();
  const box = await engine.open({ ...spec, workspace });
  const docker = await dockerClient();
  const [found] = await containersOf(workspace, "sandbox");
  return { docker, workspace, box, found, container: docker.getContainer(found.Id) };
}

/** The real engine behind a socket of the test's own, which can be taken away, or change the answers. */
export async function socketInFrontOfDocker(rewrite = (answer: Buffer) => answer) {
  const { address } = await dockerEngine();
  const file = path.join(temporaryFolder(), "docker.sock");
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (client) => {
    clients.add(client);
    const { hostname: host, port } = new URL(address);
    const place = port ? { host, port: Number(port) } : { path: address.replace("unix://", "") };
    const answers = new Transform({ transform: (bytes, _encoding, done) => done(null, rewrite(bytes)) });
    pipeline(client, connect({ ...place, allowHalfOpen: true }), answers, client, () =>
      clients.delete(client),
    );
  });
  const listen = () => once(server.listen(file), "listening");
  const close = () => {
    for (const client of clients) client.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  onTestFinished(async () => void (await close()));
  await listen();
  return { file, address: `unix://${file}`, listen, close };
}
