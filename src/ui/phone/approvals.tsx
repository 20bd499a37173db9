import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Client } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import { inboxOf } from "../../protocol/present/groups.ts";
import { APPROVAL_VERBS } from "../../protocol/present/narration.ts";
import type { Approval, State, Task } from "../../protocol/state.ts";
import type { TaskOutcome } from "../../protocol/views.ts";
import { TASK_FRAGMENT } from "../../protocol/wire.ts";
import { CommandButton, DraftBox } from "./controls.tsx";
import { patchRow } from "./diff.tsx";
import { answerKey, draftOf, sendDraft, store } from "./store.ts";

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
  const { alias, kind, subject, detail, reason, cwd, always, reasoning, options = [] } = approval;
  const asker = engine.tasks[approval.task];
  const isQuestion = kind === "question";
  const isOffline = store.getState().client === null;
  const draft = answerKey(engine, approval);
  const answerWith = (answer: Params<"approval.answer">["answer"], option?: number) => (client: Client) =>
    sendDraft(draft, (text) =>
      client.request("approval.answer", {
        approval: alias,
        answer,
        option,
        reason: text.trim() || undefined,
      }),
    );
  const hasWords = draftOf(draft).trim() !== "";
  // A long edit is drawn once, and not at each key of the reason.
  const patch = useMemo(() => kind === "edit" && detail?.split("\n").map(patchRow), [detail]);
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
      {detail !== null && (patch ? <div class="patch">{patch}</div> : <pre>{detail}</pre>)}
      {options.length === 0 && <p class="text">{reason}</p>}
      {reasoning && (
        <blockquote class="text">
          <p class="meta">The planner says</p>
          {reasoning}
        </blockquote>
      )}
      {cwd !== null && <p class="meta">In {cwd}</p>}
      {always.length > 0 && (
        <p class="meta">
          “Always” allows <code>{always.join("; ")}</code> in this project.
        </p>
      )}
      {options.length > 0 && (
        <fieldset class="stack" disabled={isOffline}>
          {options.map((text, at) => (
            <CommandButton label={text} look="option" send={answerWith("once", at + 1)} />
          ))}
        </fieldset>
      )}
      {kind !== "memory" && (
        <DraftBox
          draft={draft}
          placeholder={isQuestion ? "Your answer" : "Words for the agent, sent with your answer"}
          label={isQuestion ? "Your answer" : "Reason for denying, or a note"}
        />
      )}
      {/* The buttons alone are disabled, so that a reason which is being typed keeps its focus. */}
      <fieldset class="buttons" disabled={isOffline}>
        <CommandButton
          label={options.length > 0 ? "None of these" : "Deny"}
          look="danger"
          send={answerWith("deny")}
        />
        {isQuestion ? (
          <>
            {/* Typed words are the answer, and may not be a yes. */}
            {options.length === 0 && (
              <CommandButton label="Allow" disabled={hasWords} send={answerWith("once")} />
            )}
            <CommandButton label="Answer" look="primary" disabled={!hasWords} send={reply} />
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
