import type { Environment } from "../../../../protocol/environment.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { keysOf } from "../../../workspace/sandbox-inputs.ts";
import type { ServerEntry } from "../../../base/config/schema.ts";

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const SECRET_HEADER = /auth|cookie|key|secret|token/i;

/** Fills in `${NAME}` and `${NAME:-default}`, and has what is secret in the result masked from here on. */
export function expanded(entry: ServerEntry, job: TaskHandle): ServerEntry {
  const { secrets } = job;
  const env: Environment = { ...job.environment, PITWALL_PROJECT: job.project.root };
  const keys = keysOf(job);
  function fill(text: string): string {
    const filled = text.replace(VARIABLE, (_, name: string, fallback: string | undefined) => {
      const value = (Object.hasOwn(env, name) && env[name]) || fallback;
      if (/^ANTHROPIC_(API_KEY|AUTH_TOKEN)$/.test(name)) throw new Error(keyRefused(`\${${name}}`));
      if (value === undefined)
        throw new Error(`It needs ${name}, which the shell that started or resumed the task has not set.`);
      return value;
    });
    if (keys.some((key) => filled.includes(key))) throw new Error(keyRefused("a value"));
    return filled;
  }
  const fillAll = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, fill(value)]));

  if ("command" in entry) {
    const local = { command: fill(entry.command), args: entry.args?.map(fill), env: fillAll(entry.env) };
    secrets.learnFrom(local.env);
    return local;
  }
  const remote = { ...entry, url: fill(entry.url), headers: fillAll(entry.headers) };
  secrets.learnFrom({ url: remote.url });
  for (const [name, value] of Object.entries(remote.headers))
    if (SECRET_HEADER.test(name)) secrets.learn(name.replace(/\W/g, "_"), value.replace(/^\w+ +/, ""));
  return remote;
}

function keyRefused(what: string): string {
  return `Its entry has ${what} that holds the model's key, which never reaches a tool server. Give it a key of its own.`;
}
