// `npm start`: the cockpit, or the demo when no provider is set up. Arguments after `--` go to pitwall.
import { importSource } from "./import-source.js";

async function hasProvider() {
  const { providersWithKeys, locateFolders, readConfig } = await importSource(
    "src/protocol/providers.ts",
    "src/engine/base/folders.ts",
    "src/engine/base/config/file.ts",
  );
  if (providersWithKeys(process.env).length > 0) return true;
  try {
    const { model } = readConfig(locateFolders(process.env).config).values;
    return Boolean(model?.provider || model?.keyCommand);
  } catch {
    // The cockpit says what is wrong with the config.
    return true;
  }
}

if (process.argv.length === 2 && !(await hasProvider())) process.argv.push("demo");
// npm runs scripts in the package's folder, but the project is where the person stands.
process.chdir(process.env.INIT_CWD ?? ".");
await import("../dist/pitwall.js");
