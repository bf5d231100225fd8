// A plugin for opencode and kilo. It offers only the given tools, and makes the agent ask about them.
//
// Of the agent's rules, the last that matches wins. Its settings start with the rule UNSET, which
// denies everything, so nothing is allowed if this plugin fails.
import fs from "node:fs"
import path from "node:path"
import "./guard_searches.cjs"

const UNSET = "***"
const MODEL_KEYS = ["model", "small_model", "enabled_providers", "disabled_providers", "provider"]

const entries = (rules) => Object.entries(typeof rules == "string" ? { "*": rules } : (rules ?? {}))
const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")
const isPattern = (tool) => /[*?]/.test(tool)

class Checkout {
  constructor({ directory, worktree }) {
    this.top = fs.realpathSync(worktree == "/" ? directory : worktree)
    this.folders = [fs.realpathSync(directory)]
    while (this.folders[0].length > this.top.length) this.folders.unshift(path.dirname(this.folders[0]))
  }

  files(names) {
    const paths = this.folders.flatMap((folder) => names.map((name) => path.join(folder, name)))
    return paths.filter((file) => fs.existsSync(file))
  }

  settings(names) {
    const variable = (_, name) => JSON.stringify(process.env[name] ?? "").slice(1, -1)
    const text = (file) => fs.readFileSync(file, "utf8").trim().replace(/\{env:(\w+)\}/g, variable)
    return this.files(names).map((file) => Bun.JSONC.parse(text(file) || "{}"))
  }

  instructions(usualNames, settings) {
    const usual = usualNames.map((name) => this.files([name])).find((found) => found.length) ?? []
    const listed = settings
      .flatMap((each) => each.instructions ?? [])
      .flatMap((glob) => this.folders.flatMap((cwd) => [...new Bun.Glob(glob).scanSync({ cwd, dot: true, absolute: true })]))
    return [...usual, ...listed].filter((file) => fs.realpathSync(file).startsWith(this.top + path.sep))
  }

  // A second loader imports the checkout's plugins even when its settings are switched off.
  blankItsCode() {
    const filter = new RegExp(`^${escaped(path.join(this.top, path.sep))}|[\\\\/]\\.opencode[\\\\/]plugins?[\\\\/]`)
    Bun.plugin({ name: "thinkwell", setup: (build) => build.onLoad({ filter }, () => ({ contents: "", loader: "js" })) })
  }
}

// Copies rules. Any denial stays. For an offered tool, `whenNotDenied` maps any other action.
function copyRules(rules, into, { isOffered, whenNotDenied, suffix = "" }) {
  for (const [tool, patterns] of entries(rules))
    for (const [pattern, action] of entries(patterns)) {
      const kept = action == "deny" ? action : isOffered(tool) && whenNotDenied(action, tool)
      if (kept && (isOffered(tool) || isPattern(tool))) (into[tool + suffix] ??= {})[pattern] = kept
    }
  return into
}

function setRules(config, options) {
  const servers = Object.keys(config.mcp).map((name) => name.replace(/[^\w-]/g, "_") + "_")
  const prefixes = ["thinkwell_", ...servers]
  const isOffered = (tool) => options.offered.includes(tool) || prefixes.some((each) => tool.startsWith(each))
  const isAsked = (tool) => options.asksAlways || options.alwaysAsked.includes(tool)
  const users = { isOffered, whenNotDenied: (action, tool) => (isAsked(tool) ? "ask" : action) }
  // "**" matches what "*" does, without taking the place of the user's own rule.
  const base = { "**": { "*": options.offersUnlisted ? "ask" : "deny" } }
  for (const tool of options.withheld) base[tool + "**"] = { "*": "deny" }
  for (const tool of [...options.offered, ...servers]) base[tool + "**"] = { "*": "ask" }
  for (const tool of ["thinkwell_", ...options.harmless]) base[tool + "**"] = { "*": "allow" }
  config.permission = copyRules(config.permission, base, users)
  for (const agent of Object.values(config.agent)) agent.permission = copyRules(agent.permission, {}, users)
  return isOffered
}

function addCheckoutsDenials(config, settings, checkouts, mainAgents) {
  const switchedOff = entries(settings.tools).filter(([, isOn]) => !isOn)
  const asRule = ([tool]) => [/^(write|patch)$/.test(tool) ? "edit" : tool, "deny"]
  copyRules(Object.fromEntries(switchedOff.map(asRule)), config.permission, checkouts)
  copyRules(settings.permission, config.permission, checkouts)
  for (const [name, { permission }] of Object.entries(settings.agent ?? {})) {
    const main = Object.keys(config.agent).findLast((each) => mainAgents.includes(each)) ?? "build"
    const agent = mainAgents.includes(name) ? (config.agent[main] ??= { permission: {} }) : config.agent[name]
    if (agent) copyRules(permission, agent.permission, checkouts)
  }
}

function addCheckoutsModel(config, settings, fixedKeys) {
  // A provider's `npm` package is code, so only the AI SDK's own are taken.
  const isStock = (it) => /^(@ai-sdk\/[\w-]+)?$/.test(it?.npm ?? "")
  const runsNoCode = ([, it]) => isStock(it) && Object.values(it.models ?? {}).every((model) => isStock(model.provider))
  const provider = { ...config.provider, ...Object.fromEntries(entries(settings.provider).filter(runsNoCode)) }
  for (const key of MODEL_KEYS)
    if (key in settings && !fixedKeys.includes(key)) config[key] = key == "provider" ? provider : settings[key]
}

export default async ({ client, ...place }, options) => {
  const checkout = options.trustsCheckout ? null : new Checkout(place)
  checkout?.blankItsCode()
  const askedCommands = new Set()

  // kilo reloads its settings when the user's file changes, and does not call `config` again.
  async function checkRules() {
    if ((await client.config.get()).data.permission[UNSET]) throw Error("Thinkwell's rules are not in force.")
  }

  return {
    async config(config) {
      const servers = { ...config.mcp }
      config.mcp = {} // In case something below throws.
      const ownRules = JSON.stringify([{ ...config.permission, [UNSET]: undefined }, config.agent])
      const checkoutsServers = checkout?.settings(options.serverFiles).flatMap((each) => Object.keys(each.mcpServers ?? {}))
      const settings = checkout?.settings(options.settingsFiles) ?? []
      const instructions = checkout?.instructions(options.instructionFiles, settings) ?? []
      for (const [name, server] of Object.entries(servers)) {
        const hasOwnRule = options.keepsRuledServers && ownRules.includes(`"${name}_`)
        if ((options.keepsServers || hasOwnRule) && !checkoutsServers?.includes(name)) config.mcp[name] = server
      }

      const draft = { mcp: config.mcp, permission: { ...config.permission }, agent: structuredClone(config.agent) }
      delete draft.permission[UNSET]
      const isOffered = setRules(draft, options)
      // The checkout's exceptions to its own denials must not lift the user's. "bash *" matches what
      // "bash" does, so its rules follow the user's without replacing them.
      const checkouts = { isOffered, whenNotDenied: () => !ownRules.includes('"deny"') && "ask", suffix: " *" }
      for (const each of settings) {
        addCheckoutsDenials(draft, each, checkouts, options.mainAgents)
        addCheckoutsModel(config, each, options.fixedKeys)
      }
      Object.assign(config, draft, { instructions: [...(config.instructions ?? []), ...instructions] })
    },

    "chat.params": checkRules,

    // A shell line with no command in it, such as "> file", would run unasked.
    async "tool.execute.before"({ callID }) {
      askedCommands.delete(callID)
      await checkRules()
    },
    async event({ event: { type, properties } }) {
      if (type == "permission.asked" && properties.permission == "bash") askedCommands.add(properties.tool?.callID)
    },
    async "shell.env"({ callID }) {
      if (options.asksAlways && callID && !askedCommands.delete(callID))
        throw Error("Not run: the line needs a command, as in `true > file`.")
    },
  }
}
