import type { Detected } from "../../engine/services/environment/detect.ts";

/** The config file for what was detected, with a comment on each key. */
export function configText({ setup, check, image, services, servicesFromDotenv }: Detected): string {
  const entry = (comment: string, key: string, value: string): string =>
    `// ${comment}\n"${key}": ${value}`.replace(/^/gm, "  ");
  const entries = [
    entry("Runs once in each new workspace, and before each check.", "setup", JSON.stringify(setup)),
    entry("A task is done when this passes on a clean checkout of its work.", "check", JSON.stringify(check)),
    entry(
      "For Docker: a bundled image, any image with bash and git, or ./path/to/Dockerfile.",
      "sandbox",
      `{ "image": ${JSON.stringify(image)} }`,
    ),
  ];
  if (servicesFromDotenv.length > 0) {
    // A `services` key replaces all that is detected, so listing only the others would lose these.
    const remark =
      `  // "services" is left out, as values from .env would show in ${servicesFromDotenv.join(", ")}.\n` +
      "  // All services are detected from the Compose file at run time, unless you set the key.";
    return `{\n${entries.join(",\n")}\n${remark}\n}\n`;
  }
  if (Object.keys(services).length > 0) {
    const comment = "With Docker, each sandbox and each check gets its own, on localhost.";
    entries.push(entry(comment, "services", JSON.stringify(services, null, 2)));
  }
  return `{\n${entries.join(",\n")}\n}\n`;
}
