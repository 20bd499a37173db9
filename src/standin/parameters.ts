import { Refusal } from "./errors.ts";
import type { Model } from "./models.ts";
import type { MessageRequest, PromptRequest } from "./request.ts";
import { checkSchemaKeywords } from "./schema-keywords.ts";

/** The rules that depend on the model, or on two parameters together. */
export function checkParameters(request: PromptRequest, model: Model, bindingBeta: boolean): void {
  checkThinking(request, model, bindingBeta);
  checkTools(request, model);
  checkSchemaKeywords(request.output_config.format?.schema, "output_config.format.schema");
}

export function checkMaxTokens(request: MessageRequest, model: Model): void {
  if (request.max_tokens > model.maxOutput) {
    throw new Refusal(
      `max_tokens: ${request.max_tokens} > ${model.maxOutput}, which is the maximum allowed number of output tokens for ${request.model}`,
    );
  }
  if (request.max_tokens > 0) return;
  if (request.stream) throw new Refusal("max_tokens: 0 cannot be used with stream");
  if (request.output_config.format) throw new Refusal("max_tokens: 0 cannot be used with an output format");
  if (forcesTool(request)) throw new Refusal("max_tokens: 0 cannot be used with a forced tool");
}

function checkThinking({ thinking, output_config }: PromptRequest, model: Model, bindingBeta: boolean): void {
  if (thinking.block_binding !== undefined && !bindingBeta) {
    throw new Refusal("thinking.block_binding: Extra inputs are not permitted");
  }
  if (thinking.type !== "disabled") return;
  if (!model.canDisableThinking)
    throw new Refusal('thinking.type: "disabled" is not supported for this model');
  if (output_config.effort === "xhigh" || output_config.effort === "max") {
    throw new Refusal(`thinking.type: "disabled" is not supported at ${output_config.effort} effort`);
  }
}

function checkTools(request: PromptRequest, model: Model): void {
  const names = new Set(request.tools.map((tool) => tool.name));
  if (names.size < request.tools.length) throw new Refusal("tools: Tool names must be unique");

  request.tools.forEach((tool, index) => {
    if (tool.strict && "input_schema" in tool)
      checkSchemaKeywords(tool.input_schema, `tools.${index}.input_schema`);
  });

  const choice = request.tool_choice;
  if (forcesTool(request) && !model.canForceTools) {
    throw new Refusal(`tool_choice: type "${choice.type}" is not supported for this model`);
  }
  if (choice.type === "tool" && !names.has(choice.name)) {
    throw new Refusal(`tool_choice: Tool '${choice.name}' not found in provided tools`);
  }
}

function forcesTool({ tool_choice }: PromptRequest): boolean {
  return tool_choice.type === "any" || tool_choice.type === "tool";
}
