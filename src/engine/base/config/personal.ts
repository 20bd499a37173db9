import os from "node:os";
import path from "node:path";
import type { Environment } from "../../../protocol/environment.ts";
import { readConfig } from "./read.ts";

export interface PersonalPaths {
  instructions: string[];
  commands: string[];
}

export function homeOf(env: Environment): string {
  return env.HOME || os.homedir();
}

/** `~/` stands for the home folder. */
export function resolvePath(written: string, folder: string, home: string): string {
  return written.startsWith("~/") ? path.join(home, written.slice(2)) : path.resolve(folder, written);
}

/** The files that the person's own config names for a project. A repository's config has no say in them. */
export function personalPaths(configFile: string, root: string, home: string): PersonalPaths {
  const { instructions = [], commands = [], projects } = readConfig(configFile).values;
  const folder = path.dirname(configFile);
  return {
    instructions: [
      ...instructions.map((file) => resolvePath(file, folder, home)),
      ...(projects?.[root]?.instructions ?? []).map((file) => resolvePath(file, root, home)),
    ],
    commands: ["commands", ...commands].map((written) => resolvePath(written, folder, home)),
  };
}
