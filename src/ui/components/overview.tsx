import type { ReactNode } from "react";
import { sceneOf } from "../scene.ts";
import { useShape } from "./context.ts";
import { Pane } from "./pane.tsx";
import { TaskList } from "./task-list.tsx";

export function Overview(): ReactNode {
  const list = useShape((state) => sceneOf(state)?.list);
  const panes = useShape((state) => sceneOf(state)?.panes.map(({ task, rect }) => ({ id: task.id, rect })));
  return (
    <>
      {list && list.width > 0 && <TaskList rect={list} />}
      {panes?.map((pane) => (
        <Pane key={pane.id} {...pane} />
      ))}
    </>
  );
}
