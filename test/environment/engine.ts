import { onTestFinished } from "vitest";
import { playbook } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { ManualClock } from "../support/manual-clock.ts";

/** An engine in this process, whose waits between retries take no time. */
export async function startEngine({ plays, ...options }) {
  const clock = new ManualClock(30_000);
  const engine = await startLocalEngine({ script: playbook(plays), clock, ...options });
  onTestFinished(() => engine.close());
  const requests = (task = "t1") =>
    engine.model.requests.filter(({ headers }) => headers["x-pitwall-task"] === task);
  return {
    ...engine,
    requests,
    /** The text that each of a task's requests added. */
    told: (task) =>
      requests(task).map(({ body }) =>
        body.messages
          .at(-1)
          .content.map((block) => block.text ?? block.content)
          .join("\n"),
      ),
    approvals: () => engine.request("approval.list"),
    answer: (approval, answer = "once", task = "t1") =>
      engine.request("approval.answer", { approval, answer }).then(() => engine.wait(task)),
  };
}
