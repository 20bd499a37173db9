// Makes a named agent's `command` runnable in a sandbox.
import { realpathSync, statSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { attempt } from "../../../sandbox/backends/etc.ts";
import { isProgram } from "../../../sandbox/backends/local-process.ts";
import {
  behindWrappers,
  findOnPath,
  isInCheckout,
  isScript,
  manifestOf,
  mayRunOn,
  packageRootOf,
} from "./installed.ts";
import { filesOf, isJavaScript } from "./script-files.ts";
import type { ProgramSupply } from "./supply.ts";

const SCRIPT_NAME = /\.([cm]?[jt]s|py|rb|sh|jar)$/;

const FIND = `PATH=\${PITWALL_WORKSPACE_BIN:+$PWD/$PITWALL_WORKSPACE_BIN:}$PATH; file=$(type -P -- "$1") && [[ -x $file ]]`;

/**
 * What the sandbox has is used. Otherwise the program, and the script that it is given, are copied from the person's
 * machine. No other argument is, since a file of settings may hold a key.
 */
export async function customCommand(
  supply: ProgramSupply,
  agent: string,
  command: string[],
): Promise<string[]> {
  const { env, repository, sandbox } = supply.options;
  const [program = "", ...args] = command.map((word) => word.replace(/^~(?=\/)/, () => env.HOME ?? "~"));
  const failure = (cause: string): Failure =>
    new Failure(
      `The agent ${agent} cannot start: ${cause}. Install that, or mend \`command\` in its file; resuming with \`--agent ${agent}\` reads the file again.`,
    );

  /** `named` leads to `file`. */
  async function bring(name: string, named: string, file: string): Promise<string> {
    if (sandbox.isHost) return file;
    // A commit could make it a link to any file of the person's, or have it import one.
    if (isInCheckout(named, env, repository))
      throw failure(
        `nothing is copied from your checkout, so name ${named} by its path from the repository's root`,
      );
    const paths = filesOf(file).map((it) => path.relative("/", it));
    return (
      (await supply.copy(`${name}-${encodeURIComponent(agent)}`, path.basename(file), "/", paths)) + file
    );
  }

  /** The sandbox's own, unless the script's package asks for a later one. */
  async function node(script = ""): Promise<string[]> {
    const root = packageRootOf(script);
    const wanted = root && manifestOf(root).engines?.node;
    if ((await supply.run(FIND, "node")).exitCode !== 0) return supply.javaScriptRuntime();
    const isEnough = !wanted || majorOf((await supply.run("node --version | cat")).stdout) >= majorOf(wanted);
    return isEnough ? ["node"] : supply.javaScriptRuntime();
  }

  async function start(): Promise<string[]> {
    if ((await supply.run(FIND, program)).exitCode === 0) return [program];
    if (path.basename(program) === "node") return node();
    if (program.includes("/") && !path.isAbsolute(program))
      throw failure(`the workspace has no program ${program}`);
    const found = path.isAbsolute(program) ? [program].find(isProgram) : findOnPath(program, env, repository);
    if (!found) throw failure(`${program} is neither in the sandbox nor on this machine`);
    const file = behindWrappers(found, env);
    if (isJavaScript(file)) return [...(await node(file)), await bring("program", found, file)];
    if (mayRunOn(file, await supply.platform())) return [await bring("program", found, file)];
    throw failure(
      `your ${found} is built for another platform than the sandbox's, which has none of its own`,
    );
  }

  const words = await start();
  const script = args.find((word) => path.isAbsolute(word) && looksLikeScript(word));
  if (!script) return [...words, ...args];
  if ((await supply.run("[[ -f $1 ]]", script)).exitCode === 0) return [...words, ...args];
  if (!isFile(script)) throw failure(`there is no file ${script}`);
  return [...words, ...args.with(args.indexOf(script), await bring("script", script, realpathSync(script)))];
}

function majorOf(version: string): number {
  return Number(/\d+/.exec(version)?.[0] ?? 0);
}

function isFile(file: string): boolean {
  return attempt(() => statSync(file).isFile()) ?? false;
}

function looksLikeScript(file: string): boolean {
  return SCRIPT_NAME.test(file) || (isFile(file) && isScript(file));
}
