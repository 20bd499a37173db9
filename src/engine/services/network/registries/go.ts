import { configPaths, readIni } from "../config-files.ts";
import { askTool, type ToolSettings, urlsIn } from "./tool.ts";

const VARIABLES = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"];

export function goSettings(env: Record<string, string>): ToolSettings {
  const file = readIni(...(env.GOENV ? [env.GOENV] : configPaths(env, "go/env")));
  const settings = Object.fromEntries(VARIABLES.map((name) => [name, env[name] || file[name]]));
  return {
    name: "go",
    env: settings,
    registries: serversOf(settings.GOPROXY, settings.GOSUMDB),
    defaults: async () => {
      const [proxies, checksums] = (await askTool(env, "go", "env", "GOPROXY", "GOSUMDB")).stdout.split("\n");
      return serversOf(proxies, checksums);
    },
  };
}

/** A proxy may lack its scheme, and a checksum database is `name`, `name+key` or `name+key url`. */
function serversOf(proxies = "", checksums = ""): string[] {
  const [database = "", url] = checksums.split(/\s+/);
  const servers = [...proxies.split(/[,|]/), url ?? database.replace(/\+.*/, "")];
  return servers
    .map((server) => server.trim())
    .filter((server) => /^[^/].*[.:]/.test(server))
    .flatMap((server) => urlsIn(server.includes("://") ? server : `https://${server}`));
}
