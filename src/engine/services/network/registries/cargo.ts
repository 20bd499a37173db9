import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { z } from "zod";
import { HOME_PATH } from "../../../../sandbox/backend.ts";
import { homePath, readToml } from "../config-files.ts";
import { askTool, type FetchPage, type ToolSettings, urlsIn } from "./tool.ts";

const SOURCE_KEY = /^(source\.[\w-]+\.(registry|replace-with)|registries\.[\w-]+\.index)$/;
const INDEX_VARIABLE = /^CARGO_REGISTRIES_\w+_INDEX$/;
const CARGO_HOME = `${HOME_PATH}/.cargo`;

const PROBE_MANIFEST = `
package = { name = "probe", version = "0.0.0" }
lib = { path = "lib.rs" }
dependencies = { anything = "1" }
[workspace]
`;

export function cargoSettings(env: Record<string, string>): ToolSettings {
  const home = env.CARGO_HOME ?? homePath(env, ".cargo");
  const config = { ...readToml(path.join(home, "config.toml")), ...readToml(path.join(home, "config")) };
  const variables = Object.entries(env).filter(([name]) => INDEX_VARIABLE.test(name));
  const hasIndex = (source: string): boolean =>
    `source.${source}.registry` in config ||
    `registries.${source}.index` in config ||
    `CARGO_REGISTRIES_${source.toUpperCase().replaceAll("-", "_")}_INDEX` in env;
  // A replacement by a folder of this machine would break every build inside.
  const sources = Object.entries(config).filter(
    ([key, value]) => SOURCE_KEY.test(key) && (!key.endsWith(".replace-with") || hasIndex(value)),
  );
  const isReplaced = sources.some(([key]) => key === "source.crates-io.replace-with");
  return {
    name: "cargo",
    // Cargo takes a source replacement only from a file, and finds the file only through CARGO_HOME.
    env: { ...Object.fromEntries(variables), CARGO_HOME: sources.length > 0 ? CARGO_HOME : undefined },
    files: {
      [`${CARGO_HOME}/config.toml`]: sources
        .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
        .join(""),
    },
    registries: urlsIn(...[...sources, ...variables].map(([, value]) => value)),
    caFile: config["http.cainfo"],
    tokens: Object.entries(config).flatMap(([key, value]) => (key.endsWith(".token") ? [value] : [])),
    defaults: isReplaced ? undefined : () => defaultIndex(env),
    downloads: downloadHost,
  };
}

/** No cargo command prints its index, so this one fetches through a proxy that only notes where it wanted to go. */
async function defaultIndex(env: Record<string, string>): Promise<string[]> {
  const wanted: string[] = [];
  const recorder = createServer().on("connect", (request, client) => {
    wanted.push(`https://${request.url ?? ""}/`);
    client.on("error", () => undefined).end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const folder = await mkdtemp(path.join(tmpdir(), "pitwall-cargo-"));
  try {
    await once(recorder.listen(0, "127.0.0.1"), "listening");
    const manifest = path.join(folder, "Cargo.toml");
    await writeFile(manifest, PROBE_MANIFEST);
    const probeEnv = {
      ...env,
      CARGO_HOME: folder,
      CARGO_HTTP_PROXY: `http://127.0.0.1:${(recorder.address() as AddressInfo).port}`,
      CARGO_NET_RETRY: "0",
      CARGO_NET_OFFLINE: "false",
      CARGO_REGISTRIES_CRATES_IO_PROTOCOL: "sparse",
      NO_PROXY: "",
      no_proxy: "",
    };
    const { stderr } = await askTool(probeEnv, "cargo", "fetch", "--manifest-path", manifest);
    // An old cargo goes to a git host instead, which is far more than a registry.
    return stderr.includes("config.json") ? wanted.slice(0, 1) : [];
  } finally {
    recorder.close();
    await rm(folder, { recursive: true, force: true });
  }
}

async function downloadHost(index: string, fetchPage: FetchPage): Promise<string[]> {
  const { url, body } = await fetchPage(`${index.replace(/\/$/, "")}/config.json`);
  return [url, z.object({ dl: z.string() }).parse(JSON.parse(body)).dl];
}
