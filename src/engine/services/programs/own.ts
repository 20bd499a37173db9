// Whether the person's own install of a program is one that pitwall can use, and how to tell them.
import type { Environment } from "../../../protocol/environment.ts";
import { isShippedAgent, type Program } from "../../../protocol/hosted.ts";
import { findInstall, versionOf } from "./installed.ts";
import { isTooOld, type ProgramSource, SOURCES } from "./packages.ts";

export type OwnInstall = { found: string; file: string; version: string } | { problem: string };

/** Null if they have none. A `problem` is a whole sentence. */
export async function ownInstall(
  source: ProgramSource,
  env: Environment,
  repository?: string,
): Promise<OwnInstall | null> {
  const install = findInstall(source, env, repository);
  if (!install) return null;
  const { found, file } = install;
  if (!file) return passedOver(source, `(${found}) is a wrapper that pitwall cannot follow`);
  const version = await versionOf(file);
  if (!version) return passedOver(source, `(${found}) does not tell its version`);
  if (isTooOld(version, source))
    return passedOver(source, `${version} is older than ${source.oldest}, which pitwall needs`);
  return { found, file, version };
}

function passedOver({ title, pinned }: ProgramSource, why: string): { problem: string } {
  return { problem: `Your ${title} ${why}, so ${pinned} from its maker's package is used.` };
}

/** For when a task is given to this program. */
export async function installNotices(
  program: Program | undefined,
  env: Environment,
  repository: string,
): Promise<string[]> {
  const own =
    program && isShippedAgent(program.name) && (await ownInstall(SOURCES[program.name], env, repository));
  return own && "problem" in own ? [own.problem] : [];
}
