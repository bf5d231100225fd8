// Node loads this before codex's adapter. Codex heeds a permission profile only if it is on its own
// command line, so this puts it there. The profile must let codex read its own installation.
const childProcess = require("node:child_process")
const fs = require("node:fs")
const path = require("node:path")

const settings = JSON.parse(process.env.THINKWELL_CODEX_SETTINGS || "[]")
const { spawn } = childProcess

function installation(program) {
  const folders = path.isAbsolute(program) ? [""] : process.env.PATH.split(path.delimiter)
  const real = fs.realpathSync(folders.map((folder) => path.join(folder, program)).find(fs.existsSync) ?? program)
  return real.match(/.*?node_modules/)?.[0] ?? real
}

childProcess.spawn = (program, words, ...rest) => {
  const isCodex = Array.isArray(words) && words.includes("app-server")
  if (!isCodex || words.some((word) => word.startsWith("permissions.thinkwell."))) return spawn(program, words, ...rest)
  const own = JSON.stringify(installation(program == process.execPath ? words[0] : program))
  const flags = settings.flatMap((each) => ["-c", each.replace('"INSTALLATION"', () => own)])
  return spawn(program, [...words, ...flags], ...rest)
}
require("node:module").syncBuiltinESMExports()
