import { z } from "zod";
import type { Environment } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/failure.ts";
import { quote } from "../../sandbox/quote.ts";
import type { Check } from "../examine.ts";
import { carriedEnv, hasKey } from "./greeting.ts";
import { Server } from "./server.ts";

const Report = z.object({
  checks: z.array(
    z.object({ name: z.string(), status: z.enum(["ok", "note", "problem"]), detail: z.string() }),
  ),
});

/** The server's own `pitwall doctor`, as a task started from here would find things. */
export async function examineServer(cwd: string, env: Environment): Promise<Check[]> {
  const server = new Server(env, cwd);
  const { PITWALL_SANDBOX: backend } = carriedEnv(env);
  const choice = backend ? `export PITWALL_SANDBOX=${quote(backend)}; ` : "";
  const ran = await server.run(choice + server.pitwall(["doctor", "--json"]));
  let checks: Check[];
  try {
    // Whatever the shell's start-up files print comes first.
    const printed = ran.output.toString();
    ({ checks } = Report.parse(JSON.parse(printed.slice(printed.indexOf('{\n  "ok"')))));
  } catch {
    return [{ name: "server", status: "problem", detail: messageOf(server.failure(ran)) }];
  }
  const carried: Check = { name: "key", status: "ok", detail: "set here, and sent with each connection" };
  return [
    { name: "server", status: "ok", detail: `${server.name}, which the rest is about` },
    ...checks.map((check) => (check.name === "key" && hasKey(env) ? carried : check)),
  ];
}
