import { expect, onTestFinished, test, vi } from "vitest";
import { TerminalProgram } from "../../src/engine/runtimes/terminal/program.ts";

test("a request that hangs keeps a still screen at work for seconds only", () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const onChange = vi.fn();
  const foreground = { ended: new Promise(() => undefined), view: () => ({ rows: ["> "] }) };
  const program = new TerminalProgram({ screen: { onChange } } as never, foreground as never);
  onChange.mock.calls[0][0]();
  program.noteRequest(new AbortController().signal);

  vi.advanceTimersByTime(5000);
  expect(program.status).toBe("working");
  vi.advanceTimersByTime(10_000);
  expect(program.status).toBe("quiet");
});
