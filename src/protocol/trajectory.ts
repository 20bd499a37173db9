// The parts of the Agent Trajectory Interchange Format that pitwall writes. Its validator refuses any other field.

export const ATIF_VERSION = "ATIF-v1.7";

export interface Trajectory {
  schema_version: typeof ATIF_VERSION;
  /** The same for a task and all that is under it. */
  session_id: string;
  trajectory_id: string;
  agent: {
    name: string;
    version: string;
    model_name: string;
    tool_definitions?: object[];
    extra?: object;
  };
  steps: (Step & { step_id: number })[];
  notes?: string;
  final_metrics: {
    total_prompt_tokens: number;
    total_completion_tokens: number;
    total_cached_tokens: number;
    total_cost_usd?: number;
    total_steps: number;
  };
  extra?: object;
  subagent_trajectories?: Trajectory[];
}

export interface Step {
  timestamp: string;
  source: "system" | "user" | "agent";
  message: Content;
  model_name?: string;
  reasoning_content?: string;
  tool_calls?: { tool_call_id: string; function_name: string; arguments: object }[];
  observation?: { results: Result[] };
  metrics?: { prompt_tokens: number; completion_tokens: number; cached_tokens: number; cost_usd?: number };
  llm_call_count?: number;
  is_copied_context?: boolean;
  extra?: object;
}

export interface Result {
  source_call_id?: string;
  content?: Content;
  subagent_trajectory_ref?: { trajectory_id: string }[];
  extra?: object;
}

export type Content = string | ContentPart[];

export type ContentPart =
  { type: "text"; text: string } | { type: "image"; source: { media_type: string; path: string } };

export interface TrajectoryExport {
  trajectory: Trajectory;
  /** In base64, by the path that the trajectory gives for each. The format keeps images in files of their own. */
  images: Record<string, string>;
  notices: string[];
}
