import { readConfig } from "../../engine/base/config/file.ts";
import { locateFolders } from "../../engine/base/folders.ts";
import type { Environment } from "../../protocol/environment.ts";
import { DEFAULT_PREFERENCES, type Preferences } from "../../protocol/values.ts";

/** How the person wants a screen drawn: by flags, else by their config, else by what their terminal can do. */
export function preferencesOf(env: Environment, flags: Partial<Preferences> = {}): Preferences {
  const own = readConfig(locateFolders(env).config).values.cockpit;
  const locale = env.LC_ALL || env.LC_CTYPE || env.LANG;
  return {
    ...DEFAULT_PREFERENCES,
    ...own,
    ascii: flags.ascii ?? (own?.ascii || (!!locale && !/utf-?8/i.test(locale))),
    plain: flags.plain ?? (own?.plain || env.TERM === "dumb"),
  };
}
