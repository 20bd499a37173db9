import type { Client } from "../../protocol/client.ts";
import type { TaskOutcome } from "../../protocol/commands.ts";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { editText } from "./editor.ts";

/** Opens a proposed plan in the person's editor, and sends it back in its place. */
export async function editPlan(client: Client, task: string): Promise<TaskOutcome> {
  const plan = `${JSON.stringify(await client.request("plan.show", { task }), null, 2)}\n`;
  return editText("plan.json", plan, (json, file) =>
    client.request("plan.replace", { task, json }).catch((error: unknown) => {
      throw new Failure(
        "usage",
        `${messageOf(error)}\nThe plan is unchanged. Your edit is kept; mend it, then run: pitwall plan ${task} --file ${file}`,
      );
    }),
  );
}
