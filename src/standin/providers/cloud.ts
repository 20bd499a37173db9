// What Bedrock and Vertex share: the Messages API, with the model in the path and the version in the body.
import { z } from "zod";
import { Refusal } from "../errors.ts";
import type { Exchange } from "../host.ts";
import { parseRequest } from "../request.ts";
import type { Answer, MessagesService } from "../service.ts";
import { checkVersion } from "../validation.ts";

export const absent = z.never("Extra inputs are not permitted").optional();

export const cloudRequest = z.looseObject({
  anthropic_version: z.string(),
  anthropic_beta: z.array(z.string()).optional(),
  model: absent,
  diagnostics: absent,
  inference_geo: absent,
  service_tier: absent,
});

export async function createMessage(
  service: MessagesService,
  exchange: Exchange,
  fromPath: { model: string; stream: boolean },
): Promise<Answer> {
  const { anthropic_version, anthropic_beta, ...rest } = parseRequest(cloudRequest, exchange.body);
  const beta = anthropic_beta?.join() ?? exchange.headers["anthropic-beta"];
  const headers = { ...exchange.headers, "anthropic-version": anthropic_version, "anthropic-beta": beta };
  checkVersion(headers);
  if ((rest.stream ?? fromPath.stream) !== fromPath.stream)
    throw new Refusal("stream: does not match the method");
  const body = { ...rest, ...fromPath };
  exchange.record({ prompt: body });
  const answer = await service.create(body, headers, exchange.responder.signal);
  exchange.record({ usage: answer.usage });
  return answer;
}
