import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, readdirSync } from "node:fs";
import { createServer } from "node:net";
import { onTestFinished } from "vitest";
import { eventually, scratchFolder } from "../support/world.ts";

// Both use Debian's postgresql package, so that no image registry is needed.

export const POSTGRES_IMAGE = "pitwall-test/postgres:debian";

const DOCKERFILE = `
FROM ${process.env.PITWALL_BASE_IMAGE ?? "debian:bookworm-slim"}
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql
USER postgres
CMD PATH=$PATH:$(echo /usr/lib/postgresql/*/bin) && echo "$POSTGRES_PASSWORD" > /tmp/password \\
  && initdb -D /tmp/data --auth=scram-sha-256 --pwfile=/tmp/password --no-sync \\
  && exec postgres -D /tmp/data -h '*' -k /tmp`;

export function buildPostgresImage() {
  execFileSync("docker", ["build", "--network=host", "--tag", POSTGRES_IMAGE, "-"], {
    input: DOCKERFILE,
    stdio: "pipe",
  });
}

/** Starts a server on this machine's loopback for one test, and returns its port. */
export async function startPostgres(password: string) {
  const bin = `/usr/lib/postgresql/${readdirSync("/usr/lib/postgresql").at(-1)}/bin`;
  const cwd = scratchFolder("postgres");
  // PostgreSQL refuses to run as root.
  const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  if (nobody) chownSync(cwd, nobody.uid, nobody.gid);
  const options = { cwd, ...nobody };
  const initdb = `echo "$1" > password && ${bin}/initdb -D data -U postgres --auth=scram-sha-256 --pwfile=password --no-sync`;
  execFileSync("sh", ["-c", initdb, "sh", password], { ...options, stdio: "pipe" });

  const port = String(await freePort());
  const server = spawn(`${bin}/postgres`, ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", cwd], {
    ...options,
    stdio: "ignore",
  });
  const ended = once(server, "exit");
  onTestFinished(async () => {
    server.kill("SIGINT");
    await ended;
  });
  await eventually(() => execFileSync(`${bin}/pg_isready`, ["-h", "127.0.0.1", "-p", port]));
  return Number(port);
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
