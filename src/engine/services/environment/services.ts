import { z } from "zod";
import type { Service } from "../../../sandbox/spec.ts";

const isPort = (port: number): boolean => Number.isInteger(port) && port >= 1 && port <= 65535;
const PORT_HINT = 'Expected a port such as 5432, or "15432:5432"';

export const ServiceConfig = z.strictObject({
  image: z.string().regex(/^\S+$/, "Expected an image's name").describe("A Docker image, used as it is."),
  env: z.record(z.string().min(1), z.string()).optional().describe("The service's variables."),
  command: z
    .union([z.string().min(1), z.array(z.string()).min(1)])
    .optional()
    .describe("In place of the image's command."),
  ports: z
    .array(
      z.union(
        [
          z.number().refine(isPort, PORT_HINT),
          z
            .string()
            .regex(/^\d+:\d+$/, PORT_HINT)
            .refine((pair) => pair.split(":").map(Number).every(isPort), PORT_HINT),
        ],
        PORT_HINT,
      ),
    )
    .optional()
    .describe('Ports on the sandbox\'s localhost: a number, or "published:target".'),
  healthcheck: z.string().min(1).optional().describe("A shell command that succeeds once it is ready."),
});

export const ServicesConfig = z.record(
  z.string().regex(/^[a-z0-9][\w.-]*$/i, "Expected a name that can be a host's"),
  ServiceConfig,
);

export type ServiceConfig = z.infer<typeof ServiceConfig>;
export type ServicesConfig = z.infer<typeof ServicesConfig>;

export function toServices(config: ServicesConfig): Service[] {
  return Object.entries(config).map(([name, { image, env = {}, command, ports = [], healthcheck }]) => ({
    name,
    image,
    env,
    command: typeof command === "string" ? splitWords(command) : (command ?? null),
    ports: ports.map((port) => {
      const [published = 0, target = published] = String(port).split(":").map(Number);
      return { published, target };
    }),
    healthcheck: healthcheck === undefined ? null : ["sh", "-c", healthcheck],
  }));
}

/** As Compose reads a command: quotes group words, and nothing is expanded. */
function splitWords(command: string): string[] {
  const words = command.match(/(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+/gs) ?? [];
  return words.map((word) =>
    word.replace(
      /"((?:\\.|[^"\\])*)"|'([^']*)'|\\(.)/gs,
      (_, double?: string, single?: string, escaped?: string) =>
        double?.replace(/\\(["\\])/g, "$1") ?? single ?? escaped ?? "",
    ),
  );
}
