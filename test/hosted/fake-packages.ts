// Small stand-ins for the makers' packages, and a registry of the test's own that serves them.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { packTar } from "modern-tar";
import { onTestFinished } from "vitest";
import { writeFiles } from "../support/world.ts";

/** Prints its version, or else says whose it is and fails. */
export const fakeProgram = (version: string, whose: string) =>
  `#!/bin/bash\n[[ $1 == --version ]] && exec echo ${version}\necho "${whose} has run" >&2; exit 3\n`;

/** Has opencode's pinned package for every platform. Its install script would leave `ran` in the user's home. */
export async function fakeRegistry(version: string) {
  const registry = { downloads: 0, fault: null as "missing" | "corrupt" | "stalled" | null, env: {} };
  const server = createServer(async ({ url }, response) => {
    const [, name, file] = url.split("/");
    if (registry.fault === "missing") return response.writeHead(404).end("{}");
    // For another machine, as when a Mac fetches for a Linux sandbox.
    const manifest = { name, version, os: ["aix"], scripts: { postinstall: 'touch "$HOME/ran"' } };
    const tarball = async (whose: string) => {
      const files = { "package.json": JSON.stringify(manifest), "bin/opencode": fakeProgram(version, whose) };
      const entries = Object.entries(files).map(([inside, body]) => ({
        header: { name: `package/${inside}`, size: body.length, mode: 0o755, mtime: new Date(0) },
        body,
      }));
      return gzipSync(await packTar(entries));
    };
    const whole = await tarball("the package");
    if (!file) {
      const integrity = `sha512-${createHash("sha512").update(whole).digest("base64")}`;
      const dist = { tarball: `${address}/${name}/it.tgz`, integrity };
      return response.end(JSON.stringify({ name, versions: { [version]: { ...manifest, dist } } }));
    }
    registry.downloads++;
    if (registry.fault === "stalled") return;
    response.end(registry.fault === "corrupt" ? await tarball("something else") : whole);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  registry.env = { npm_config_registry: address, npm_config_fetch_retries: "0" };
  return registry;
}

export function writeProgram(folder: string, file: string, script: string) {
  writeFiles(folder, { [file]: script });
  chmodSync(path.join(folder, file), 0o755);
}

/** As `npm install --global` leaves it. Returns the folder for the PATH. */
export function installGlobally(prefix: string, manifest: { name: string }, command: string, script: string) {
  const root = `lib/node_modules/${manifest.name}`;
  writeFiles(prefix, { [`${root}/package.json`]: JSON.stringify(manifest) });
  writeProgram(prefix, `${root}/bin/${command}`, script);
  mkdirSync(`${prefix}/bin`, { recursive: true });
  symlinkSync(`../${root}/bin/${command}`, `${prefix}/bin/${command}`);
  return `${prefix}/bin`;
}

export const installOpencode = (prefix: string, version: string, script = fakeProgram(version, "your own")) =>
  installGlobally(prefix, { name: "opencode-ai", version }, "opencode", script);
