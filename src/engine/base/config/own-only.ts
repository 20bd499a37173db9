import { isDeepStrictEqual } from "node:util";
import { DEFAULT_PREFERENCES } from "../../../protocol/values.ts";
import { DEFAULT_EMBEDDINGS } from "../../services/index/vectors/choice.ts";
import type { ConfigFile } from "./schema.ts";

/** The keys that count in the person's config alone, with the values that say nothing. */
const SECTIONS = {
  notify: {},
  warehouse: {},
  index: { embeddings: DEFAULT_EMBEDDINGS },
  cockpit: DEFAULT_PREFERENCES,
};
const LISTS = ["instructions", "commands", "projects"] as const;

/** Names what a repository's config sets in vain, so that nobody waits for it to take effect. */
export function ownOnlyNotices(config: ConfigFile): string[] {
  const inSections = Object.entries(SECTIONS).flatMap(([section, defaults]: [string, object]) =>
    Object.entries(config[section as keyof typeof SECTIONS] ?? {})
      .filter(([key, value]) => !isDeepStrictEqual(value, Reflect.get(defaults, key) ?? null))
      .map(([key]) => `${section}.${key}`),
  );
  const keys = [...inSections, ...LISTS.filter((key) => Object.keys(config[key] ?? {}).length > 0)];
  if (keys.length === 0) return [];
  return [
    `The repository's config sets ${keys.join(" and ")}, which is ignored. Only your own config can set it.`,
  ];
}
