import type { VNode } from "preact";
import type { Client } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import { inboxOf } from "../../protocol/present/groups.ts";
import { APPROVAL_VERBS } from "../../protocol/present/narration.ts";
import type { Approval, State, Task } from "../../protocol/state.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { CommandButton, DraftBox } from "./controls.tsx";
import { answerKey, draftOf, sendDraft, store } from "./store.ts";
import { patchRow } from "./tabs.tsx";

const HEADINGS: Partial<Record<Approval["kind"], string>> = {
  question: "The agent asks",
  plan: "Wants to start a plan",
};

interface Props {
  engine: State;
  /** The task on screen. Without one, every task's approvals are shown. */
  task?: Task;
}

export function Approvals({ engine, task }: Props): VNode {
  return (
    <div class="stack approvals">
      {inboxOf(engine, task).map((approval) => (
        <Card key={approval.id} engine={engine} task={task} approval={approval} />
      ))}
    </div>
  );
}

function Card({ engine, task, approval }: Props & { approval: Approval }): VNode {
  const { alias, kind, subject, detail, reason, cwd, always } = approval;
  const asker = engine.tasks[approval.task];
  const isQuestion = kind === "question";
  const draft = answerKey(engine, approval);
  const answerWith = (answer: Params<"approval.answer">["answer"]) => (client: Client) =>
    sendDraft(draft, (text) =>
      client.request("approval.answer", { approval: alias, answer, reason: text.trim() || undefined }),
    );
  const reply = (client: Client): Promise<TaskOutcome> =>
    sendDraft(draft, (text) => client.request("task.say", { task: approval.task, text }));

  return (
    <article class="card approval stack" aria-label={`Approval ${alias}`}>
      {asker && asker !== task && (
        <a href={TASK_FRAGMENT + asker.alias}>{`${asker.alias} · ${asker.title}`}</a>
      )}
      <div class="spread">
        <strong>{HEADINGS[kind] ?? `Wants to ${APPROVAL_VERBS[kind]}`}</strong>
        <span class="meta">{alias}</span>
      </div>
      {/* Whole and wrapped, above the buttons: nobody reaches them without passing the end. */}
      {isQuestion || kind === "plan" ? <p class="text">{subject}</p> : <pre class="subject">{subject}</pre>}
      {detail !== null &&
        (kind === "edit" ? <div class="patch">{detail.split("\n").map(patchRow)}</div> : <pre>{detail}</pre>)}
      <p class="text">{reason}</p>
      {cwd !== null && <p class="meta">In {cwd}</p>}
      {always.length > 0 && (
        <p class="meta">
          “Always” allows <code>{always.join("; ")}</code> in this project.
        </p>
      )}
      {kind !== "memory" && (
        <DraftBox
          draft={draft}
          placeholder={isQuestion ? "Your answer" : "Words for the agent, sent with your answer"}
          label={isQuestion ? "Your answer" : "Reason for denying, or a note"}
        />
      )}
      {/* The buttons alone are disabled, so that a reason which is being typed keeps its focus. */}
      <fieldset class="buttons" disabled={store.getState().client === null}>
        <CommandButton label="Deny" look="danger" send={answerWith("deny")} />
        {isQuestion ? (
          <>
            {/* Typed words are the answer, and may not be a yes. */}
            <CommandButton label="Allow" disabled={draftOf(draft).trim() !== ""} send={answerWith("once")} />
            <CommandButton label="Answer" look="primary" send={reply} />
          </>
        ) : (
          <>
            {always.length > 0 && <CommandButton label="Always" send={answerWith("always")} />}
            <CommandButton label="Allow" look="primary" send={answerWith("once")} />
          </>
        )}
      </fieldset>
    </article>
  );
}
