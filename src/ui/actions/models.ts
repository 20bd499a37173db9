import { UsageError } from "../../protocol/failure.ts";
import { agentNameOf } from "../../protocol/hosted.ts";
import { boundModel } from "../../protocol/models.ts";
import { offeredSuccessors } from "../../protocol/present/handover.ts";
import { modelLabel } from "../../protocol/present/status.ts";
import { DEFAULT_PROVIDER, PROVIDER_NAMES, type ProviderName, PROVIDERS } from "../../protocol/providers.ts";
import { ownerOf } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import { Provider } from "../../protocol/values.ts";
import { refreshProject } from "../connection/engine.ts";
import { type Field, type FieldOption, typedIn } from "../state/dialogs.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import { agentFields, agentIn, providersFor, refreshAgents } from "./agent-fields.ts";
import { openForm } from "./dialogs.ts";
import { acknowledge } from "./feedback.ts";
import { afterFirstUseNotice } from "./terminal.ts";

// Choosing a provider and a model: for a new task, for one that has begun, and on the first run.

const OTHER_MODEL = { value: "other", meaning: "Type its name below." };
const LOCAL_SERVER = "openai-compatible";
const KEY_FORM = "key";

export interface ModelChoice {
  provider: ProviderName;
  model: string;
}

/** What the form that carries a task on holds. `usual` is the model that needs no asking for, and `shown` its first. */
interface Switch extends ReturnType<typeof agentIn> {
  isNew: boolean;
  usual: ModelChoice;
  shown: ModelChoice;
}

/** The fields of form `id`, which open on `current`. With one provider on offer, that is no field. */
export function modelFields(
  state: CockpitState,
  id: string,
  current: ModelChoice,
  offered: readonly ProviderName[],
): Field[] {
  const { project } = state;
  const providers = [...new Set([current.provider, ...offered])];
  const typed = typedIn(state, id, "provider");
  const provider = providers.find((name) => name === typed) ?? current.provider;
  const known = [
    provider === current.provider ? current.model : "",
    ...(provider === project?.provider ? [project.model, ...project.models] : []),
    PROVIDERS[provider].defaultModel ?? "",
  ].filter(Boolean);
  // Each provider has its own drafts, so that no model's name is carried over to another.
  const choice: Field = {
    name: `${provider} model`,
    label: "Model",
    initial: known[0],
    options: [...[...new Set(known)].map((value) => ({ value })), OTHER_MODEL],
  };
  const name: Field = {
    name: `${provider} name`,
    label: known.length > 0 ? "Its name" : "Model",
    placeholder: "As the provider spells it",
  };
  return [
    ...(providers.length > 1 ? [providerField(state, providers)] : []),
    ...(known.length > 0 ? [choice] : []),
    ...(known.length === 0 || typedIn(state, id, choice.name) === OTHER_MODEL.value ? [name] : []),
  ];
}

/** What the person has changed in `modelFields`. A new provider always comes with its model. */
export function modelChange(values: Record<string, string>, current: ModelChoice): Partial<ModelChoice> {
  // The field may still hold a provider that was chosen with another agent, and is no longer on offer.
  const provider =
    PROVIDER_NAMES.find((name) => `${name} model` in values || `${name} name` in values) ?? current.provider;
  const model = (values[`${provider} name`] ?? values[`${provider} model`] ?? "").trim();
  if (model === "") throw new UsageError("Type the model's name.");
  if (provider !== current.provider) return { provider, model };
  return model === current.model ? {} : { model };
}

/** At a usage limit it opens on an agent that could take over. */
export function openModelForm(cockpit: Cockpit, selected: Task, keepWaiting?: boolean): void {
  const { store, client } = cockpit;
  const { engine } = store.getState();
  const { id: task, alias, binding } = ownerOf(engine, selected);
  // Its own model, also while the fallback stands in for that.
  const { provider, name: model } = boundModel(binding.model, binding.model.roles.coder);
  const own = { agent: agentNameOf(binding), terminal: binding.agent?.program?.terminal ?? false };
  const [offer] = offeredSuccessors(engine, selected);
  const initial = offer ? { agent: offer.agent, terminal: false } : own;
  const id = `${task} model`;
  const choiceIn = (state: CockpitState): Switch => {
    const { agent, terminal, entry, signIn } = agentIn(state, id, initial);
    const isNew = agent !== own.agent || terminal !== own.terminal || signIn;
    const usual = (isNew ? entry?.on : null) ?? { provider, model };
    const told = agent === offer?.agent ? offer.provider : undefined;
    const shown = told ? { provider: told, model: PROVIDERS[told].defaultModel ?? "" } : usual;
    return { agent, terminal, entry, signIn, isNew, usual, shown };
  };
  void refreshProject(cockpit);
  void refreshAgents(cockpit);
  openForm(cockpit, {
    id,
    title: `Carry ${alias} on with another model or agent, from the task's memory`,
    fields(state) {
      const { terminal, entry, shown } = choiceIn(state);
      const models = terminal ? [] : modelFields(state, id, shown, providersFor(entry, withKeysFirst(state)));
      return [...agentFields(state, id, initial), ...models];
    },
    async submit(values) {
      const { agent, terminal, signIn, isNew, usual } = choiceIn(store.getState());
      const changed = terminal ? {} : modelChange(values, usual);
      // During an outage, choosing its own model again leaves the fallback.
      const change = { ...(binding.model.outage && !isNew && usual), ...changed };
      if (!isNew && !change.model)
        throw new UsageError(`${alias} already has ${terminal ? agent : modelLabel(usual)}. Choose another.`);
      const handover = isNew ? { agent, ...(terminal && { terminal }), ...(signIn && { signIn }) } : {};
      const outcome = await afterFirstUseNotice(cockpit, handover, () =>
        client.request("task.resume", { task, ...handover, ...change, keepWaiting }),
      );
      acknowledge(cockpit, outcome, `Switched ${alias}.`);
    },
  });
}

/** On the first run it also saves the provider. Later it only takes a key, for any provider. */
export function openKeyForm(cockpit: Cockpit, afterwards: () => Promise<void>): void {
  const { store, host } = cockpit;
  const { project, engine } = store.getState();
  const isFirstRun = engine.counts.tasks === 0;
  const configured = project?.provider ?? DEFAULT_PROVIDER;
  openForm(cockpit, {
    id: KEY_FORM,
    title: isFirstRun
      ? "Where is your code sent? The choice is saved in your own config"
      : "An API key, billed by the token (a subscription does not work)",
    fields(state) {
      const offered = withKeysFirst(state);
      const providers = project?.providerIsConfigured ? [...new Set([configured, ...offered])] : offered;
      const field = providerField(state, providers);
      const provider = Provider.parse(typedIn(state, KEY_FORM, "provider") ?? field.initial);
      return [
        field,
        ...(isFirstRun && provider === LOCAL_SERVER ? serverFields(state) : []),
        ...keyFields(state, provider, isFirstRun || provider === configured),
      ];
    },
    async submit(values) {
      const provider = Provider.parse(values.provider);
      const [key, keyCommand, baseUrl, model] = [
        `${provider} key`,
        `${provider} command`,
        "address",
        "model",
      ].map((name) => values[name]?.trim() || undefined);
      if (!key && !keyCommand && !(isFirstRun && canStart(store.getState(), provider)))
        throw new UsageError(
          "Give a key or a command. To look around without one, quit and run `pitwall demo`.",
        );
      const isSaved = project?.providerIsConfigured && provider === configured && !baseUrl && !model;
      if ((isFirstRun && !isSaved) || keyCommand)
        await host.onboarding.saveProvider({ provider, model, baseUrl, keyCommand });
      if (key && !keyCommand) await host.onboarding.useKey(cockpit.client, provider, key);
      store.setState(({ firstRun }) => ({ firstRun: { ...firstRun, providerChosen: true } }));
      await afterwards();
    },
  });
}

function serverFields({ project }: CockpitState): Field[] {
  const initial = project?.provider === LOCAL_SERVER ? project.model : "";
  return [
    { name: "address", label: "Address", placeholder: "Such as Ollama's: http://localhost:11434/v1" },
    { name: "model", label: "Model", initial, placeholder: "As the server spells it. It must take tools" },
  ];
}

function keyFields(state: CockpitState, provider: ProviderName, takesCommand: boolean): Field[] {
  const key: Field = {
    name: `${provider} key`,
    label: "Key",
    placeholder: `${canStart(state, provider) ? "Optional" : "Paste it"}: it holds until you quit, and is never stored`,
    kind: "secret",
  };
  const command: Field = {
    name: `${provider} command`,
    label: "Or a command",
    placeholder: `That prints it, such as: pass show ${provider}. It is saved`,
  };
  return takesCommand ? [key, command] : [key];
}

function providerField(state: CockpitState, providers: ProviderName[]): Field {
  const options = providers.map((value): FieldOption => ({ value, meaning: meaningOf(state, value) }));
  return { name: "provider", label: "Provider", initial: providers[0], options };
}

function meaningOf({ project }: CockpitState, provider: ProviderName): string {
  const { title, keys, keyless } = PROVIDERS[provider];
  if (provider === LOCAL_SERVER) return "A local server or a gateway: Ollama, llama.cpp, vLLM, LiteLLM.";
  if (project?.providersWithKeys.includes(provider)) return `${title}, with the credentials of this shell.`;
  if (provider === project?.provider && project.hasKey) return `${title}, as your config has it.`;
  if (keyless) return `${title}, with the cloud's usual credentials.`;
  return `${title}. Needs ${keys[0] ?? ""}, billed by the token; a subscription does not work.`;
}

function canStart({ project }: CockpitState, provider: ProviderName): boolean {
  if (PROVIDERS[provider].keyless || project?.providersWithKeys.includes(provider)) return true;
  return provider === project?.provider && project.hasKey;
}

function withKeysFirst({ project }: CockpitState): ProviderName[] {
  return [...new Set([...(project?.providersWithKeys ?? []), ...PROVIDER_NAMES])];
}
