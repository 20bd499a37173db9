import path from "node:path";
import { readConfig, writeConfigKey } from "../../engine/base/config/file.ts";
import { ConfigFile } from "../../engine/base/config/schema.ts";
import { CONFIG_FILE, locateFolders } from "../../engine/base/folders.ts";
import { withKey } from "../../engine/services/model/keyring.ts";
import type { Environment } from "../../protocol/environment.ts";
import { UsageError } from "../../protocol/failure.ts";
import { DEFAULT_PROVIDER, PROVIDERS, providersWithKeys } from "../../protocol/providers.ts";
import type { ProviderSetup } from "../../ui/state/store.ts";
import { printStderr } from "../shared/output.ts";
import { askLine } from "../shared/prompt.ts";

// The first run's choice of a provider, which goes into the person's own config.

const LOCAL_SERVER = "openai-compatible";

/** These were written for one provider. Another must not be sent their key or headers. */
const TIED_TO_A_PROVIDER = ["name", "baseUrl", "keyCommand", "headers", "roles", "fallback"];

/** Asks on the terminal, if no config has chosen and the shell has a key for another than the default. */
export async function offerProvider(root: string, env: Environment, ask = askLine): Promise<void> {
  const file = locateFolders(env).config;
  const own = readConfig(file).values.model;
  const found = providersWithKeys(env);
  if (own?.provider || own?.keyCommand || found.every((name) => name === DEFAULT_PROVIDER)) return;
  if (readConfig(path.join(root, CONFIG_FILE)).values.model?.provider) return;

  const offered = [...new Set([...found, LOCAL_SERVER] as const)];
  printStderr("Where should pitwall send your code?");
  for (const [index, name] of offered.entries()) {
    const meaning = name === LOCAL_SERVER ? "a local server or a gateway" : "this shell has its credentials";
    printStderr(`  ${index + 1}  ${name}: ${meaning}`);
  }
  const answer = await ask("A number or a name, or Enter to choose none: ");
  if (!answer) return;
  const provider = offered.find((name, index) => [name, String(index + 1)].includes(answer));
  if (!provider) throw new UsageError(`That is not one of: ${offered.join(", ")}. Nothing was saved.`);

  const setup: ProviderSetup = { provider };
  if (provider === LOCAL_SERVER) {
    if (!env[PROVIDERS[provider].address])
      setup.baseUrl = (await ask("Its address, such as http://localhost:11434/v1: ")) || undefined;
    setup.model = (await ask("The model, as the server spells it: ")) || undefined;
  }
  await saveProvider(setup, env);
  printStderr(`Saved in ${file}.`);
}

/** Writes nothing unless all of it is sound. */
export async function saveProvider(setup: ProviderSetup, env: Environment): Promise<void> {
  const { provider, model: name, baseUrl, keyCommand } = setup;
  const { address, defaultModel, keys } = PROVIDERS[provider];
  const file = locateFolders(env).config;
  const own = readConfig(file).values.model ?? {};

  const earlier = own.provider ?? DEFAULT_PROVIDER;
  const tied = Object.entries(own).flatMap(([key, value]) =>
    TIED_TO_A_PROVIDER.includes(key) && Object.keys(value ?? {}).length > 0 ? `model.${key}` : [],
  );
  if (provider !== earlier && tied.length > 0)
    throw new UsageError(`${file} sets ${tied.join(" and ")} for ${earlier}. Change the provider there.`);
  if (provider === LOCAL_SERVER && !(baseUrl ?? own.baseUrl ?? env[address] ?? env[PROVIDERS.openai.address]))
    throw new UsageError("Give the server's address, such as http://localhost:11434/v1.");
  if (!ConfigFile.safeParse({ model: { baseUrl } }).success)
    throw new UsageError("The address must start with http:// or https://.");
  if (!(name ?? own.name ?? defaultModel)) throw new UsageError("Give the model's name.");
  const keyless = { ...env, ...Object.fromEntries(keys.map((key) => [key, undefined])) };
  if (keyCommand) await withKey(keyless, keyCommand, provider);

  for (const [key, value] of Object.entries({ provider, name, baseUrl, keyCommand }))
    if (value !== undefined) writeConfigKey(file, ["model", key], value);
}
