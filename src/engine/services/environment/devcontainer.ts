import { z } from "zod";
import { parseJsonc } from "../../base/jsonc.ts";
import type { ProjectFolder } from "./project-folder.ts";

const Devcontainer = z.object({
  image: z.string().min(1).optional(),
  build: z
    .object({
      dockerfile: z.string().optional(),
      context: z.string().optional(),
      args: z.record(z.string(), z.coerce.string()).optional(),
      target: z.string().optional(),
    })
    .optional(),
  // The older spelling of `build`.
  dockerFile: z.string().optional(),
  context: z.string().optional(),
  features: z.record(z.string(), z.unknown()).optional(),
});

/** Paths are relative to the file's folder. */
export interface DevcontainerBuild {
  dockerfile: string;
  context: string;
  args: Record<string, string>;
  target: string | null;
}

type Described = { features: string[] } & ({ image: string } | { build: DevcontainerBuild });

/** Null when the file is broken, or has neither an image nor a Dockerfile. */
export function parseDevcontainer(text: string): Described | null {
  const { value, badLine } = parseJsonc(text);
  const { data } = Devcontainer.safeParse(value);
  if (!data || badLine) return null;
  const features = Object.keys(data.features ?? {});
  const {
    dockerfile = data.dockerFile,
    context = data.context ?? ".",
    args = {},
    target = null,
  } = data.build ?? {};
  if (dockerfile) return { features, build: { dockerfile, context, args, target } };
  return data.image ? { features, image: data.image } : null;
}

/** The image setting that the project's development container gives, if any. */
export function detectDevcontainer(top: ProjectFolder): { image: string | null; notes: string[] } {
  const file = [".devcontainer/devcontainer.json", ".devcontainer.json"].find((name) => top.has(name));
  if (!file) return { image: null, notes: [] };
  const described = parseDevcontainer(top.text(file) ?? "");
  if (!described)
    return { image: null, notes: [`${file} is not used: it is not valid, or names no image or Dockerfile.`] };
  if (described.features.some((feature) => /(^|\/)(node|python|go|rust)(:|$)/.test(feature)))
    return {
      image: null,
      notes: [`${file} is not used: its toolchain is a feature, and features are not installed.`],
    };
  return {
    image: `./${file}`,
    notes: described.features.length > 0 ? [`The features in ${file} are not installed.`] : [],
  };
}
