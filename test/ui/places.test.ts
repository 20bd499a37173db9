import fc from "fast-check";
import { expect, test } from "vitest";
import { togglePin } from "../../src/ui/actions/overview.ts";
import { select } from "../../src/ui/actions/navigation.ts";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { sceneOf } from "../../src/ui/render/scene.ts";
import { pagesOf, shownPlaces } from "../../src/ui/state/places.ts";
import { mostUrgentTask, nextApprovalFocus, tasksInOrder } from "../../src/ui/state/selection.ts";
import { createCockpit } from "../../src/ui/state/store.ts";
import { FakeEngine } from "./fake-engine.ts";

const SIZES = [
  [40, 12],
  [60, 20],
  [80, 24],
  [120, 40],
  [160, 45],
  [200, 50],
];
const STEPS = [
  "start",
  "start",
  "finish",
  "fail",
  "reopen",
  "archive",
  "select",
  "pin",
  "ask",
  "toast",
  "dialog",
];

function open([cols, rows]: number[]) {
  const engine = new FakeEngine();
  const host = { now: () => engine.now };
  const cockpit = createCockpit(engine.connect(), host, {
    size: { cols, rows },
    displayOptions: { ascii: false, plain: false },
    banner: null,
    bindings: BINDINGS,
    views: [],
    lastVisit: engine.now,
    history: [],
  });
  const { store } = cockpit;
  const tasks = [];

  function take(step: string, pick: number) {
    engine.now += 1000;
    const { toast, dialog, selected } = store.getState();
    if (step === "start") return tasks.push(engine.addTask(`Job ${tasks.length + 1}`));
    if (step === "toast") return store.setState({ toast: toast ? null : { kind: "notice", text: "A note" } });
    if (step === "dialog")
      return store.setState({
        dialog: dialog ? null : { kind: "confirmation", title: "Sure?", text: "Yes?" },
      });
    if (step === "pin") return selected && togglePin(cockpit, engine.state.tasks[selected]);
    const listed = tasks.filter(({ id }) => !engine.state.tasks[id].archived);
    const task = listed[pick % listed.length];
    if (!task) return;
    const { state } = engine.state.tasks[task.id];
    if (step === "select") select(cockpit, task.id);
    else if (state === "running") {
      if (step === "finish") task.finish();
      if (step === "fail") task.move("failed");
      if (step === "ask") task.ask("make deploy");
    } else if (state !== "waiting") {
      if (step === "archive") task.append("task.archived", { by: null });
      if (step === "reopen") for (const next of ["queued", "running"]) task.move(next);
    }
  }

  /** As the connection does, without its wait for further events. */
  function deliver() {
    const state = { ...store.getState(), engine: engine.state };
    const stays = state.selected !== null && !engine.state.tasks[state.selected].archived;
    const selected = stays ? state.selected : mostUrgentTask({ ...state, selected: null });
    store.setState({
      engine: engine.state,
      selected,
      approvalFocus: nextApprovalFocus({ ...state, selected }),
    });
  }
  return { store, take, deliver };
}

const cornersOf = (state) =>
  new Map(sceneOf(state).panes.map(({ task, rect }) => [task.id, [rect.x, rect.y]]));

test("whatever happens to other tasks or docks below, a pane keeps its corner, and no open task is without one", () => {
  const steps = fc.array(fc.tuple(fc.constantFrom(...STEPS), fc.nat(40)), { maxLength: 80, size: "max" });
  const property = fc.property(fc.constantFrom(...SIZES), steps, (size, taken) => {
    const { store, take, deliver } = open(size);
    for (const [step, pick] of taken) {
      const before = store.getState();
      take(step, pick);
      deliver();
      const after = store.getState();

      const [was, is] = [cornersOf(before), cornersOf(after)];
      const shown = pagesOf(after)[shownPlaces(after).page] ?? [];
      const { pinned } = after.overview;
      // Only a change of the selection turns the page.
      const turned =
        before.selected !== after.selected &&
        !pagesOf(before)[shownPlaces(before).page]?.includes(after.selected);
      // Panes close up when one has left half of the page empty.
      const closedUp =
        shown.length < (pagesOf(before)[shownPlaces(before).page]?.length ?? 0) &&
        sceneOf(after).holes.length === 0;
      for (const [id, corner] of was) {
        const isOpen = ["running", "waiting"].includes(after.engine.tasks[id].state);
        const mayMove = pinned.length === 0 && (closedUp || before.overview.pinned.length > 0);
        if (is.has(id) && !mayMove && (!turned || isOpen || pinned.includes(id)))
          expect(is.get(id)).toEqual(corner);
        if (isOpen && !turned && before.overview.pinned.length <= pinned.length) expect(shown).toContain(id);
      }
      expect(shown).toEqual(expect.arrayContaining([...pinned, ...(after.selected ? [after.selected] : [])]));
      const unpinned = pagesOf(after).flatMap((page) => page.filter((id) => !pinned.includes(id)));
      expect(new Set(unpinned).size).toBe(unpinned.length);
      for (const { id, state } of tasksInOrder(after))
        if (state === "running" || state === "waiting") expect([...unpinned, ...pinned]).toContain(id);
    }
  });
  fc.assert(property, { seed: 20, numRuns: 60 });
});
