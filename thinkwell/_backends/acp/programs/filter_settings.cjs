// Node loads this before gemini or qwen. They have no switch for a checkout's hooks and servers, so
// this hides every setting of the checkout but those that are known to run nothing.
const fs = require("node:fs")
const path = require("node:path")

const { name, folder, own, kept, added, marker } = JSON.parse(process.env.THINKWELL_SETTINGS_FILTER || "{}")

// The commands that the agent runs inherit NODE_OPTIONS, and must see the files as they are.
const program = process.argv[1] ?? ""
if (!name || !fs.existsSync(program) || !fs.realpathSync(program).includes(name)) return

const { existsSync, readFileSync } = fs
const realFolder = (file) => path.join(fs.realpathSync(path.dirname(path.dirname(file))), folder)

function isCheckouts(file) {
  const isSettings = String(file).endsWith(path.join(path.sep, folder, "settings.json"))
  return isSettings && String(file) != own && path.join(realFolder(String(file)), "settings.json") != own
}

function filtered(text) {
  const bare = text.trim().replace(/("(?:\\.|[^"\\])*")|\/\/.*|\/\*[^]*?\*\//g, "$1")
  const all = JSON.parse(bare || "{}")
  const safe = structuredClone(added)
  for (const keys of kept.map((name) => name.split("."))) {
    const value = keys.reduce((object, key) => object?.[key], all)
    const last = keys.pop()
    if (value !== undefined) keys.reduce((object, key) => (object[key] ??= {}), safe)[last] = value
  }
  return JSON.stringify(safe)
}

// A file that would only say its version need not be made up.
const isMadeUp = (file) => Object.keys(added).some((key) => key != "$version") && String(file).endsWith("settings.json")
  && !existsSync(file) && existsSync(path.dirname(path.dirname(String(file)))) && isCheckouts(file)

fs.existsSync = (file) => existsSync(file) || isMadeUp(file)
fs.readFileSync = (file, ...rest) => {
  const content = isMadeUp(file) ? "" : readFileSync(file, ...rest)
  return isCheckouts(file) ? filtered(String(content)) : content
}
require("node:module").syncBuiltinESMExports()
fs.writeFileSync(marker, "")
