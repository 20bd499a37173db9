// Rows for a warehouse that no engine has filled. The benchmark uses them too.

export const VERSION = "a".repeat(64);

const tokens = { input_tokens: 1, cache_read_tokens: 2, cache_write_tokens: 3, output_tokens: 4, usd: 0.01 };
const now = () => new Date().toISOString();

export const taskRow = (fields) => ({
  ...{ alias: "t1", parent: null, person: "test", title: "Work", goal: "Work", state: "done" },
  ...{ check_command: null, verified: 0, turns: 1, usd: 0.01, landed_by: null },
  ...{ created_at: now(), updated_at: now(), ...fields },
});

export const sessionRow = (fields) => ({
  ...{ agent: "default", agent_version: VERSION, model: "a-model", cause: "start", turns: 1, ...tokens },
  ...{ started_at: now(), ended_at: now(), tried: "", failed: "", learnt: "", ...fields },
});

export const spanRow = (fields) => ({
  ...{ task: "task", session: "session", kind: "model", name: "a-model", turn: 1, seq: 1, ...tokens },
  ...{ call_id: null, content: "", error: null, started_at: now(), ended_at: now(), ...fields },
});
