import { type Endpoint, matchesHost } from "../network/hosts.ts";
import type { Policy } from "../policy/judge.ts";

const RULE = /^web_fetch(?:\s+(\S+))?$/;
const HTTPS_PORT = 443;

/** The strictest `web_fetch HOST` rule that names a host. These hold for that tool alone, and for no command. */
export function fetchRuleFor(
  policy: Policy,
  { host, port }: Endpoint,
): { list: "deny" | "ask" | "allow"; rule: string } | undefined {
  for (const list of ["deny", "ask", "allow"] as const) {
    // Another port must be no way round a rule that stops something.
    const ports = list === "allow" ? [port] : [port, HTTPS_PORT];
    const rule = policy[list].find((written) => {
      const [isForFetch, pattern = "*"] = RULE.exec(written.trim()) ?? [];
      return isForFetch && (pattern === "*" || ports.some((each) => matchesHost(pattern, host, each)));
    });
    if (rule) return { list, rule };
  }
  return undefined;
}
