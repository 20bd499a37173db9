import type { Concern } from "./concerns.ts";
import { type Policy, type Verdict, verdictOn } from "./judge.ts";
import { parseRule, permits } from "./rules.ts";

/** A call of an MCP server's tool, with what the server says of that tool. */
export interface ServerCall {
  /** `mcp__SERVER__TOOL`. */
  name: string;
  /** `mcp__SERVER`, which as a rule stands for all its tools. */
  server: string;
  inSandbox: boolean;
  readOnly: boolean;
  destructive: boolean;
}

/** By the same rules and modes as a command. A rule names the tool, and cannot see its input. */
export function judgeServerCall(call: ServerCall, policy: Policy): Verdict {
  const concern = concernAbout(call, policy);
  return verdictOn(concern ? [concern] : [], policy.mode);
}

export function ruleFor(
  rules: string[],
  { name, server }: Pick<ServerCall, "name" | "server">,
): string | undefined {
  return rules.find((rule) => [name, server].some((word) => permits(parseRule(rule), [word])));
}

function concernAbout(call: ServerCall, { allow, ask, deny }: Policy): Concern | undefined {
  const { name, inSandbox, readOnly, destructive } = call;
  const [denied, asked] = [ruleFor(deny, call), ruleFor(ask, call)];
  if (denied) return { level: "denied", cause: `\`${name}\` matches the deny rule \`${denied}\`` };
  if (asked) return { level: "guarded", cause: `\`${name}\` matches the ask rule \`${asked}\`` };
  if (readOnly || ruleFor(allow, call)) return undefined;
  const about = (level: Concern["level"], finding: string): Concern => ({
    level,
    cause: `\`${name}\` ${finding}`,
    rule: name,
  });
  if (!inSandbox) return about("guarded", "acts outside the sandbox, and is not known to be read-only");
  return destructive
    ? about("destroys", "is destructive, as its server says")
    : about("changes", "is not known to be read-only");
}
