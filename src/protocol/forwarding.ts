import type { Results } from "./commands.ts";

export const NO_BROWSER = "No browser could be started. Open the address yourself, or set BROWSER.";

export function forwardedInWords({ url, inside, task, others }: Results["task.forward"]): string {
  const more = others.length > 0 ? ` It also listens on ${others.join(", ")}.` : "";
  return `${url} is forwarded to port ${inside} of ${task}, until its sandbox stops.${more}`;
}
